#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace paddle_dp::models {

/// The dictionary in Debian's package dict-gcide.
inline constexpr const char* gcide_path = "/usr/share/dictd/gcide.dict.dz";

/// A text as word numbers.
struct Corpus {
  std::vector<std::string> words;  ///< The most frequent first.
  std::vector<int64_t> counts;
  std::vector<int32_t> tokens;
};

/// Reads a text as `InputFile` and `decoded` do. A word is a run of letters of any script, in lower case. Words seen
/// fewer than `min_count` times, and runs of over 256 bytes, are left out. Throws `FileError`.
Corpus read_corpus(const std::filesystem::path& path, int64_t min_count, const std::string& encoding = "");

}  // namespace paddle_dp::models
