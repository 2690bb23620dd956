#pragma once

#include <string>

#include "launcher/plan/plan.h"
#include "runtime/base/file_descriptor.h"

// What a launcher must find out before it can meet the others.
namespace paddle_dp::launcher {

/// What the launchers of a job prove to each other: the content of `--secret_file`, else `PADDLE_DP_JOB_TOKEN`, else
/// the secret in the home folder. Launchers that meet on loopback need none, as they check each other's user.
std::string find_secret(const Plan& plan);

/// The token of one attempt's ranks. Each launcher derives it, so only the `salt` travels.
std::string rank_token(const std::string& secret, const std::string& salt);

struct OwnAddress {
  /// Where the other hosts reach this one.
  std::string address;
  /// Why there is no address for now, such as a name that does not resolve yet.
  std::string obstacle;
  /// No route to a master has shown it.
  bool is_guess = false;
};
OwnAddress find_own_address(const Plan& plan);

/// A socket bound to `port`, or to a free one for 0; empty if the port is taken.
FileDescriptor reserve_port(int& port);

}  // namespace paddle_dp::launcher
