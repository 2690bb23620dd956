#pragma once

#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "collectives/rendezvous/server.h"
#include "launcher/supervisor/gathering.h"
#include "launcher/supervisor/post_mortem.h"
#include "runtime/base/settings.h"

namespace paddle_dp::launcher {

/// How long ranks have between SIGTERM and SIGKILL when the job has failed.
Seconds failure_grace(const Options& options);
/// The same after a signal to the launcher.
Seconds interruption_grace(const Options& options);

/// Decides for the whole job: when its ranks start, which signals they get, whether they start again, and how the job
/// ends. It hosts their rendezvous. A job of one launcher has one too. Thread-safe.
class Coordinator {
 public:
  /// `secret` is what every launcher must know. It may be empty only where they meet on loopback.
  Coordinator(Options options, Cluster cluster, std::string secret);

  const std::string& secret() const { return secret_; }

  /// Throws `Error` unless `member` has the id of this job.
  void require_same_job(const wire::Member& member) const;

  /// Returns the id of the new launcher, 0 for the first. Throws `Error` for one that does not belong to the job.
  int admit(const wire::Member& member);

  /// Takes a launcher's news, and returns its orders.
  wire::Orders report(int id, const wire::Report& report);

  /// The launcher's connection has closed.
  void disconnect(int id);

  /// For a process that coordinates but starts no ranks: takes its signals, and returns the verdict if there is one.
  std::optional<wire::Verdict> oversee(const std::vector<int>& signals);

  /// Whether all launchers have come.
  bool has_started();

  /// Names the launchers that have not.
  std::string absentees();

  /// What `paddle-launch --status` prints.
  std::string status();

  /// Whether the job failed in a way that another attempt may mend.
  bool may_restart();

  /// Waits a moment for the launchers that have not yet fetched the verdict.
  void await_farewells();

 private:
  struct Launcher {
    wire::Placement placement;
    Clock::time_point last_heard;
    bool connected = true;
    bool lost = false;
    size_t signals_sent = 0;
    int stop_requests = 0;
    /// The last attempt of which it has no process left.
    int idle_after = 0;
    std::vector<wire::RankState> states;
    Clock::time_point states_time;
  };

  void take_signal(int signal, int& stop_requests);
  void take_end(const wire::RankEnd& end, int id);
  void lose(int id, const std::string& how);
  void place_launchers();
  void start_attempt();
  void stop_ranks(int signal, Seconds grace);
  void advance();
  void conclude();

  const Options options_;
  const Cluster cluster_;
  const std::string secret_;
  const std::string host_name_ = rendezvous::this_host_name();

  std::mutex mutex_;  // Guards all below.
  std::condition_variable disconnected_;
  Arrivals arrivals_;
  std::map<int, Launcher> launchers_;
  int next_id_ = 0;
  Clock::time_point join_deadline_;
  Clock::time_point next_roll_call_;

  int attempt_ = 0;
  int busy_launchers_ = 0;
  std::string token_salt_;
  std::unique_ptr<rendezvous::Server> rendezvous_;
  std::vector<int> signals_;
  PostMortem post_mortem_;
  std::optional<Clock::time_point> first_failure_;
  std::optional<Clock::time_point> kill_time_;
  std::string restart_reason_;

  std::map<int, Clock::time_point> signal_times_;
  int own_stop_requests_ = 0;
  /// The signal by which the user stopped the job, or 0.
  int interruption_ = 0;
  bool interrupted_first_ = false;
  std::optional<wire::Verdict> verdict_;
};

}  // namespace paddle_dp::launcher
