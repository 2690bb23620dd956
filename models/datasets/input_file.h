#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

#include <paddle_dp/tensor.h>

struct gzFile_s;

namespace paddle_dp::models {

/// Reads a file from start to end, plain or gzipped. Failures are thrown as `FileError`.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  /// Fills `buffer`, or less of it at the file's end, and returns the bytes read.
  size_t read(std::span<char> buffer);

  /// The next `limit` bytes or, if there are fewer, all of them, as a uint8 vector. Memory is taken only as bytes
  /// arrive, so `limit` may come from an untrusted header.
  Tensor read_up_to(int64_t limit);

  const std::string& path() const { return path_; }
  bool is_gzipped() const;

 private:
  std::string path_;
  std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
};

/// All of a file's bytes as a uint8 vector, not to be written to. A plain file is mapped, so it may be larger than
/// memory, and a host's ranks share one copy.
Tensor file_contents(const std::filesystem::path& path);

}  // namespace paddle_dp::models
