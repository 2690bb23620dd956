#pragma once

#include <string>
#include <thread>

#include "collectives/rendezvous/transport.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp::rendezvous {

/// A short text that processes of this user on this host can read by its name, through an abstract Unix socket.
/// It is withdrawn after `readers` readings, or on destruction.
class LocalNotice {
 public:
  LocalNotice(const std::string& name, std::string text, int readers);
  ~LocalNotice();

  /// Waits for the notice `name` and returns its text, or "" at the deadline.
  static std::string read(const std::string& name, Deadline deadline);

 private:
  FileDescriptor listener_;
  std::thread thread_;
};

}  // namespace paddle_dp::rendezvous
