#pragma once

#include <poll.h>

#include <memory>
#include <vector>

#include "launcher/plan/placement.h"
#include "launcher/status/rank_watch.h"
#include "launcher/supervisor/keeper.h"
#include "launcher/supervisor/rank_output.h"

namespace paddle_dp::launcher {

/// This launcher's running ranks in one attempt, with their logs. They are killed on destruction.
class LocalRanks {
 public:
  /// `program` is the file to execute.
  LocalRanks(const Plan& plan, const Attempt& attempt, const std::string& program);

  /// Appends what `collect` waits for.
  void watch(std::vector<pollfd>& events) const;

  /// Passes on the ranks' output, and returns what the coordinator must hear. `events` are those of `watch`, polled.
  wire::Report collect(const pollfd* events);

  void signal(int number);
  bool finished() const { return keeper_->finished(); }

 private:
  int first_rank_;
  bool stopping_ = false;
  Words log_files_;
  std::vector<RankOutput> outputs_;
  std::vector<RankWatch> watches_;
  Clock::time_point next_look_;
  int64_t looks_ = 0;
  std::unique_ptr<Keeper> keeper_;
};

}  // namespace paddle_dp::launcher
