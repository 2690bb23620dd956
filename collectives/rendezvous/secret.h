#pragma once

#include <filesystem>
#include <string>

#include "runtime/base/environment.h"

// Where the secret comes from that the hosts of a job have in common.
namespace paddle_dp::rendezvous {

/// What a process is told whose secret is refused.
inline constexpr const char* secret_advice =
    "give every host the same ~/.paddle-dp/secret, or the same PADDLE_DP_JOB_TOKEN (openssl rand -hex 32 makes one)";

/// `PADDLE_DP_JOB_TOKEN` without the blanks around it, or "".
std::string given_secret(const Environment& environment);

/// The content of a file without the blanks around it. Throws `FileError` if that is nothing.
std::string read_secret_file(const std::filesystem::path& path);

/// The content of `~/.paddle-dp/secret`, which is made if it is missing. Any number of hosts that share the home may
/// call this at once, and all get the same. Throws `Error` if the file cannot be made, or is not private.
std::string home_secret(const Environment& environment);

}  // namespace paddle_dp::rendezvous
