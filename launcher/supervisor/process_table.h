#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <string_view>

#include <fmt/core.h>

#include "runtime/base/file_descriptor.h"

// These allocate nothing, so that a forked process may call them.
namespace paddle_dp::launcher {

struct ProcessEntry {
  char state = 0;  ///< The letter that `ps` shows.
  pid_t parent = 0;
};

/// Zeros if there is no such process.
inline ProcessEntry process_entry(pid_t pid) {
  std::array<char, 32> path{};
  fmt::format_to(path.data(), "/proc/{}/stat", pid);
  std::array<char, 256> stat{};
  if (read(FileDescriptor(open(path.data(), O_RDONLY | O_CLOEXEC)).get(), stat.data(), stat.size() - 1) <= 0) return {};
  // "pid (name) state parent ...", where the name may hold anything.
  const size_t name_end = std::string_view(stat.data()).rfind(") ");
  if (name_end == std::string_view::npos) return {};
  return {stat[name_end + 2], std::atoi(&stat[name_end + 3])};
}

/// Calls `visit` with the id of each child of this process.
void for_each_child(const auto& visit) {
  siginfo_t any{};
  if (waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) != 0) return;
  const FileDescriptor table(open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  alignas(dirent64) std::array<char, 8192> entries;
  for (long bytes = 0; (bytes = syscall(SYS_getdents64, table.get(), entries.data(), entries.size())) > 0;) {
    for (long at = 0; at < bytes;) {
      const auto* entry = reinterpret_cast<const dirent64*>(&entries[at]);
      at += entry->d_reclen;
      const pid_t pid = std::atoi(entry->d_name);
      if (pid != 0 && process_entry(pid).parent == getpid()) visit(pid);
    }
  }
}

}  // namespace paddle_dp::launcher
