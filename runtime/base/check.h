#pragma once

#include <cerrno>
#include <string>
#include <system_error>
#include <utility>

#include <fmt/core.h>
#include <paddle_dp/error.h>

namespace paddle_dp {

template <class Exception = InvalidArgument, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw Exception(fmt::format(message, std::forward<Args>(args)...));
}

/// Throws unless `holds`. The arguments are always evaluated but formatted only on failure, so pass cheap ones.
template <class Exception = InvalidArgument, class... Args>
void require(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) [[unlikely]] {
    fail<Exception>(message, std::forward<Args>(args)...);
  }
}

/// Throws the message followed by the system's text for `errno`.
template <class Exception = Error, class... Args>
[[noreturn]] void fail_with_errno(fmt::format_string<Args...> message, Args&&... args) {
  const std::string cause = std::generic_category().message(errno);
  fail<Exception>("{}: {}", fmt::format(message, std::forward<Args>(args)...), cause);
}

}  // namespace paddle_dp
