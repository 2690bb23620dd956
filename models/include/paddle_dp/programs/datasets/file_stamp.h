#pragma once

#include <filesystem>
#include <memory>
#include <optional>

struct stat;

namespace paddle_dp::models {

/// A file's inode, size and time of modification, as they were when the stamp was made.
class FileStamp {
 public:
  explicit FileStamp(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  /// Nothing for a pipe, a device or a missing file.
  std::optional<int64_t> size() const;

  /// Throws `FileError` if a regular file has since been written to, replaced or removed. Call it after a read and
  /// before using the bytes: they are then known to be of the stamped file.
  void require_unchanged() const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const struct stat> status_;
};

}  // namespace paddle_dp::models
