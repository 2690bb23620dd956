#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "runtime/base/file_descriptor.h"

// Files whose failures are thrown as `FileError`, with the path and the system's reason.
namespace paddle_dp {

/// Opens anything but a folder.
FileDescriptor open_for_reading(const std::filesystem::path& path);

/// The contents of a file of settings, such as a config.json. One of over 256 MiB is refused.
std::string read_small_file(const std::filesystem::path& path);

/// Returns whether all the bytes were written. If not, `errno` says why.
bool write_all(int descriptor, std::string_view bytes);

/// The absolute path without links at which `path` is, or would be created.
std::filesystem::path resolved(std::filesystem::path path);

/// Writes a draft beside `path`, which takes its place only at `commit`, with the owner and permissions of the file
/// that it replaces. Dropped before that, it leaves nothing behind. The draft of a killed writer is deleted by the
/// next.
class ReplacingFile {
 public:
  explicit ReplacingFile(const std::filesystem::path& path);
  ~ReplacingFile();

  void write(std::string_view bytes);
  /// Syncs the bytes to the disk, then renames.
  void commit();

 private:
  std::filesystem::path path_, draft_;  // No draft if `path_` is a pipe or device, which is written directly.
  FileDescriptor file_;
};

void replace_file(const std::filesystem::path& path, std::string_view bytes);

/// Fails now, not after hours of training, if `path` cannot be replaced. An empty path passes.
void check_writable(const std::filesystem::path& path);

/// Makes the names in `folder` outlast a loss of power.
void sync_folder(const std::filesystem::path& folder);

}  // namespace paddle_dp
