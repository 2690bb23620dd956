#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/base/file_descriptor.h"

// The little that ranks tell each other over sockets of their own: set-up and bad news, never payload.
namespace paddle_dp {

using Clock = std::chrono::steady_clock;

template <class Plain>
std::string bytes_of(const Plain& value) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// Unpredictable, and never 0.
uint64_t random_id();

/// Whether `socket` has something to read, or has been closed, by `deadline`.
bool wait_until_readable(const FileDescriptor& socket, Clock::time_point deadline);

/// Sends one message on a stream socket. Returns false, with `errno` set, if the connection is lost.
bool send_message(const FileDescriptor& socket, std::string_view message);
/// The next message; none if the connection is lost or `deadline` passes.
std::optional<std::string> receive_message(const FileDescriptor& socket, Clock::time_point deadline);

/// Introduces this process as member `index` to the one that runs `admit_members`. Returns whether it was let in.
bool introduce(const FileDescriptor& socket, const std::string& ticket, int index, Clock::time_point deadline);

/// Accepts members 1 to `count` - 1 and returns their sockets by index; those that have not come by `deadline` are
/// empty. A connection that `is_trusted` refuses, or that does not know `ticket`, is closed and holds nobody up.
std::vector<FileDescriptor> admit_members(const FileDescriptor& listener, int count, const std::string& ticket,
                                          const std::function<bool(const FileDescriptor&)>& is_trusted,
                                          Clock::time_point deadline);

}  // namespace paddle_dp
