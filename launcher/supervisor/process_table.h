#pragma once

#include <sys/types.h>

#include <fstream>
#include <string>

namespace paddle_dp::launcher {

struct ProcessEntry {
  char state = 0;  ///< The letter that `ps` shows.
  pid_t parent = 0;
};

/// Zeros if there is no such process.
inline ProcessEntry process_entry(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat, '\0');
  // "pid (name) state parent ...", where the name may hold anything.
  const size_t name_end = stat.rfind(") ");
  if (name_end == std::string::npos) return {};
  return {stat[name_end + 2], std::atoi(&stat[name_end + 3])};
}

}  // namespace paddle_dp::launcher
