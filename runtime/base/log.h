#pragma once

#include <string_view>
#include <utility>

#include <fmt/core.h>

// Logs go through glog if the host program has initialised it, and to standard error otherwise.
namespace paddle_dp {

enum class Severity { info, warning };

/// Tags this process's later lines with "rank N".
void set_log_rank(int rank);

/// Whether `GLOG_v` is at least `level`.
bool log_is_verbose(int level);

void write_log(Severity severity, std::string_view message);

template <class... Args>
void log_warning(fmt::format_string<Args...> message, Args&&... args) {
  write_log(Severity::warning, fmt::format(message, std::forward<Args>(args)...));
}

template <class... Args>
void log_verbose(int level, fmt::format_string<Args...> message, Args&&... args) {
  if (log_is_verbose(level)) write_log(Severity::info, fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace paddle_dp
