#pragma once

#include <cstdint>
#include <filesystem>

#include <paddle_dp/programs/datasets/byte_source.h>
#include <paddle_dp/programs/datasets/file_stamp.h>
#include <paddle_dp/tensor.h>

namespace paddle_dp::models {

/// Reads a file or a pipe from start to end, plain or compressed with gzip, zstd, bzip2 or xz. Archives and other
/// formats that no program reads are refused, and so is a file that changes. Failures are thrown as `FileError`.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path) : InputFile(FileStamp(path)) {}
  /// For a file that is read more than once, and must each time be as it was when stamped.
  explicit InputFile(const FileStamp& stamp);
  /// For bytes that come from elsewhere. Errors give `name` as their path.
  InputFile(std::string name, ByteSource stored);

  /// Fills `buffer`, or less of it at the file's end, and returns the bytes read.
  size_t read(std::span<char> buffer) { return source_(buffer); }
  /// The same as a function, which may outlive this.
  const ByteSource& source() const { return source_; }

  /// The next `limit` bytes or, if there are fewer, all of them, as a uint8 vector. Memory is taken only as bytes
  /// arrive, so `limit` may come from an untrusted header.
  Tensor read_up_to(int64_t limit);

  const std::string& path() const { return path_; }
  bool is_compressed() const { return is_compressed_; }

 private:
  std::string path_;
  ByteSource source_;
  bool is_compressed_ = false;
};

/// As `InputFile::read_up_to`, from any source. Errors name `path`.
Tensor bytes_up_to(int64_t limit, const ByteSource& source, const std::string& path);

}  // namespace paddle_dp::models
