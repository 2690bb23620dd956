#pragma once

#include "launcher/control.pb.h"
#include "launcher/supervisor/signals.h"
#include "runtime/base/status_page.h"

namespace paddle_dp::launcher {

/// Follows one local rank through its status page, without the rank's help.
class RankWatch {
 public:
  explicit RankWatch(int rank) { last_.set_rank(rank); }

  const SharedStatusPage& page() const { return page_; }
  void note_end(int wait_status);
  /// The rank as it is now. For how long it has been so is counted from the first look that found it so.
  /// `started` is the process that the launcher has started, which stands for a rank that does not use the library.
  wire::RankState look(pid_t started);

 private:
  SharedStatusPage page_;
  wire::RankState last_;
  std::string ending_;
  Clock::time_point changed_ = Clock::now();
};

}  // namespace paddle_dp::launcher
