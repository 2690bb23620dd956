#pragma once

#include <filesystem>
#include <stop_token>

#include <paddle_dp/programs/datasets/lines.h>

// Text that can be read only once. Failures are thrown as `FileError`.
namespace paddle_dp::models {

/// The path that stands for standard input.
inline constexpr std::string_view standard_input = "-";

/// Whether `path` is standard input, a named pipe or the like.
bool is_pipe(const std::filesystem::path& path);

/// A source to open once: what `path` holds, or what the shell's `command` writes when it is given that as its input.
/// It is decompressed and decoded as a file is. Once `stop` is requested, a read that is waiting throws.
TextSource read_once(const std::filesystem::path& path, const std::string& command, const std::string& encoding,
                     const std::stop_token& stop);

/// Opens `source`, and returns its first megabyte or so, in whole lines. `source` will give those again.
std::string peek_head(TextSource& source);

/// Standard input, of which a read returns whatever has arrived.
TextSource live_standard_input();

}  // namespace paddle_dp::models
