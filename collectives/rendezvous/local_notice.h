#pragma once

#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "collectives/rendezvous/transport.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp::rendezvous {

/// A text that processes of this user on this host can read by its name, through an abstract Unix socket.
/// It is withdrawn after `readers` readings, or on destruction.
class LocalNotice {
 public:
  /// A thread of the notice calls `text` for each reader. The name has at most 80 bytes, and no blank. Throws
  /// `Error` with the system's reason if it is taken.
  LocalNotice(const std::string& name, std::function<std::string()> text, int64_t readers = INT64_MAX);
  ~LocalNotice();

  /// A part for a name that stands for any `text`.
  static std::string name_part(std::string_view text);
  /// The names that start with `prefix`, in order.
  static std::vector<std::string> list(const std::string& prefix);
  /// Waits for the notice `name` and returns its text, or "" at the deadline.
  static std::string read(const std::string& name, Deadline deadline);

 private:
  FileDescriptor listener_;
  std::thread thread_;
};

}  // namespace paddle_dp::rendezvous
