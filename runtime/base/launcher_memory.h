#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "runtime/base/file_descriptor.h"

namespace paddle_dp {

/// Zeroed memory that a launcher shares with its ranks. It outlives them, and goes when the launcher does, however that
/// ends. Only the pages that have been touched take room.
class LauncherMemory {
 public:
  /// The `name` should change with the layout, since launcher and library may differ in version.
  static LauncherMemory make(const char* name, int64_t bytes);
  /// Nothing unless `path` leads to memory of that name: in a container with its own process ids, it may lead anywhere.
  static std::optional<LauncherMemory> open(const char* name, const std::string& path);

  /// For `open`. Unlike an inherited descriptor, it also works through a wrapper that closes those.
  std::string path() const;

  /// `offset` is a multiple of the page size.
  std::shared_ptr<std::byte> map(int64_t offset, int64_t bytes) const;
  template <class Plain>
  std::shared_ptr<Plain> map_as(int64_t offset = 0) const {
    return std::reinterpret_pointer_cast<Plain>(map(offset, sizeof(Plain)));
  }
  /// Zeroes a range, and gives its pages back to the system.
  void release(int64_t offset, int64_t bytes) const;

 private:
  explicit LauncherMemory(FileDescriptor file) : file_(std::move(file)) {}

  FileDescriptor file_;
};

}  // namespace paddle_dp
