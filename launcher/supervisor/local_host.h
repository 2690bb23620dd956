#pragma once

#include <optional>
#include <string>

#include "launcher/supervisor/introduction.h"
#include "launcher/supervisor/local_ranks.h"
#include "runtime/base/restart_memory.h"

namespace paddle_dp::launcher {

/// What a launcher keeps on its own host from one start of its ranks to the next, however the job is led.
class LocalHost {
 public:
  /// Throws if the program, the secret or the log folder cannot be had.
  explicit LocalHost(const Plan& plan);

  const Plan& plan() const { return plan_; }
  /// The file to execute.
  const std::string& program() const { return program_; }
  const std::string& secret() const { return secret_; }
  /// It is made when first needed.
  const RestartMemory& restart_memory();
  Clock::time_point start_time() const { return start_time_; }

  /// Kubernetes publishes a pod's name only some time after the pod has started. A verdict says why the wait has
  /// failed.
  std::pair<OwnAddress, std::optional<wire::Verdict>> await_own_address(Signals& signals) const;
  /// Reserves the ranks' ports until they first start, so that nobody else takes them while launchers gather.
  wire::Member introduce(const std::string& address);
  /// For the ranks of `generation`, which are about to start because of `cause`.
  Attempt prepare(const wire::Placement& placement, int64_t generation, int restarts, std::string_view cause);

  /// Shows a message, and logs it.
  void tell(const std::string& message) const;

 private:
  const Plan& plan_;
  std::string program_;
  std::string secret_;
  std::optional<RestartMemory> restart_memory_;
  Attempt attempt_;
  std::vector<FileDescriptor> reserved_ports_;
  Clock::time_point start_time_ = Clock::now();
  bool has_started_ = false;
};

}  // namespace paddle_dp::launcher
