#pragma once

#include <memory>
#include <optional>
#include <string>

#include "launcher/supervisor/coordinator.h"

namespace paddle_dp::launcher {

/// One way to reach the coordinator.
class Line {
 public:
  virtual ~Line() = default;
  /// Nothing if the connection is broken. Throws `Error` if either side refuses the other.
  virtual std::optional<wire::Orders> exchange(const wire::Report& report) = 0;
  /// Ends the connection, and an exchange that another thread is in.
  virtual void hang_up() = 0;
  /// What `Coordinator::status` gives, or why that cannot be had. Any thread may call.
  virtual std::string job_status() const = 0;
};

/// To the coordinator in this process, which admits `member` at once.
std::unique_ptr<Line> direct_line(Coordinator& coordinator, const wire::Member& member);

/// To the coordinator at `master`, which must know `secret` too. The first exchange waits until that is there, and
/// introduces `member`.
std::unique_ptr<Line> remote_line(const Endpoint& master, wire::Member member, std::string secret);

}  // namespace paddle_dp::launcher
