#include "runtime/base/launcher_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <filesystem>

#include "runtime/base/check.h"

namespace paddle_dp {

LauncherMemory LauncherMemory::make(const char* name, int64_t bytes) {
  FileDescriptor file(memfd_create(name, MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), bytes) != 0) fail_with_errno("cannot make shared memory");
  return LauncherMemory(std::move(file));
}

std::optional<LauncherMemory> LauncherMemory::open(const char* name, const std::string& path) {
  std::error_code missing;
  if (std::filesystem::read_symlink(path, missing) != fmt::format("/memfd:{} (deleted)", name)) return std::nullopt;
  FileDescriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  return file ? std::optional(LauncherMemory(std::move(file))) : std::nullopt;
}

std::string LauncherMemory::path() const { return fmt::format("/proc/{}/fd/{}", getpid(), file_.get()); }

std::shared_ptr<std::byte> LauncherMemory::map(int64_t offset, int64_t bytes) const {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), offset);
  if (memory == MAP_FAILED) fail_with_errno("cannot map {} bytes of shared memory", bytes);
  return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
}

void LauncherMemory::release(int64_t offset, int64_t bytes) const {
  if (fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes) != 0)
    fail_with_errno("cannot release shared memory");
}

}  // namespace paddle_dp
