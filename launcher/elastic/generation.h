#pragma once

#include "collectives/rendezvous/server.h"
#include "launcher/elastic/succession.h"
#include "launcher/supervisor/local_host.h"

namespace paddle_dp::launcher {

/// This launcher's ranks in one view: when they start, and when and how they are stopped.
class Generation {
 public:
  /// The last generation's ranks must have ended.
  Generation(LocalHost& host, const wire::View& view, HostId own_id, bool has_trained);

  const wire::View& view() const { return view_; }
  /// What the other launchers must hear.
  const wire::Run& run() const { return run_; }
  const Failures& failures() const { return failures_; }
  /// Whether its ranks start only to save, and to make the second copies again.
  bool only_saves() const { return view_.hosts_size() < host_.plan().cluster.fewest || view_.has_verdict(); }
  bool is_running() const { return ranks_ && !ranks_->finished(); }
  /// Whether its ranks have outlasted SIGKILL by a minute, as in a driver that hangs.
  bool is_stuck() const;

  /// As in `LocalRanks`.
  void watch(std::vector<pollfd>& events) const;
  void collect(const pollfd* events);

  /// Decides from what all members say. It does not block, and leaves any start to `start_if_due`.
  void oversee(const Survey& survey, bool is_leaving, bool is_growing);
  void start_if_due(bool is_leaving);
  /// For a launcher that is no member: notes how far the job has come.
  void look_on(const Survey& survey) { *run_.mutable_keeping() = survey.keeping; }
  /// Whether a rank has died of a SIGTERM that its launcher did not send.
  bool was_terminated() const;

  /// Sends `signal`, and SIGKILL after `grace`. A program that hands over has nothing to save, so SIGTERM kills it.
  void stop(int signal, Seconds grace);
  void pass_on(int signal);

 private:
  void kill_if_due();

  LocalHost& host_;
  RestartNotices& notices_;
  const wire::View view_;
  const int place_;  // Among the view's hosts; past their end if it is no member.
  wire::Run run_;
  Failures failures_;
  std::optional<int> start_at_port_;  // Set when the start is due: that of the rendezvous, or 0 for the leader.
  std::unique_ptr<rendezvous::Server> rendezvous_;
  std::set<int> ended_ranks_;
  std::optional<LocalRanks> ranks_;
  std::optional<Clock::time_point> kill_time_;
  int stop_signal_ = 0;
};

}  // namespace paddle_dp::launcher
