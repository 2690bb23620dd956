#pragma once

#include <string>
#include <string_view>

// What a file is, by its first bytes. Names are never trusted.
namespace paddle_dp::models {

/// How much of a file's start the functions below want to see.
inline constexpr size_t signature_bytes = 512;

/// "gzip", "zstd", "bzip2" or "xz", or else nothing.
std::string_view compression_of(std::string_view start);

/// Throws `FileError`, with the format's name and the way out, if this is an archive, a table or another format that
/// no program reads as data.
void refuse_unread_formats(std::string_view start, const std::string& path);

}  // namespace paddle_dp::models
