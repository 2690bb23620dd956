#pragma once

#include <chrono>
#include <string>

namespace paddle_dp {

using Seconds = std::chrono::duration<double>;

/// Every `PADDLE_DP_*` environment variable. An empty variable counts as unset.
struct Settings {
  /// `PADDLE_DP_TIMEOUT`: how long a collective waits for a live peer before it fails.
  Seconds timeout{600};
  /// `PADDLE_DP_STALL_WARNING`: how long a collective waits before it logs whom it waits for.
  Seconds stall_warning{30};
  /// `PADDLE_DP_JOIN_TIMEOUT`: how long start-up waits for the other ranks.
  Seconds join_timeout{300};
  /// `PADDLE_DP_RENDEZVOUS`: `host:port` of the job's rendezvous. The launcher sets it.
  std::string rendezvous;
  /// `PADDLE_DP_JOB_TOKEN`: the secret for joining the job, in place of `~/.paddle-dp/secret`. Never logged.
  std::string job_token;
  /// `PADDLE_DP_INTERFACE`: the network interface of every engine; by default the one that routes to the master.
  std::string interface;
  /// `PADDLE_DP_BACKEND`: the engine between hosts; by default it follows from how the ranks were started.
  std::string backend;
  /// `PADDLE_DP_PROGRESS`: "live" or "lines"; by default progress is live on a terminal.
  std::string progress;
  /// `PADDLE_DP_STATUS_PAGE`: where this rank shows `paddle-launch --status` what it is doing. The launcher sets it.
  std::string status_page;
  /// `PADDLE_DP_RESTART_MEMORY`: the launcher's memory in which this rank keeps snapshots. The launcher sets it.
  std::string restart_memory;
  /// `PADDLE_DP_FIRST_STEP_FILE`: where a rank notes the step at which it began. `--requeue_before` sets it.
  std::string first_step_file;
};

/// The environment as it was at the first call. That call throws `InvalidArgument` for a value that does not parse, and
/// warns of each `PADDLE_DP_*` variable that is no setting.
const Settings& settings();

}  // namespace paddle_dp
