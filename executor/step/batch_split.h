#pragma once

#include <functional>
#include <optional>

#include <paddle_dp/data.h>

#include "executor/data/sample_groups.h"
#include "executor/sync/one_thread.h"

namespace paddle_dp {

/// Which of this rank's parts run together, and on how many threads. The gradients of one group's parts are
/// accumulated. Usually all of a rank's parts are one group, number 0. In a reproducible run they come in the batch's
/// sample groups, and each group runs as if alone, on one thread, because oneDNN's sums depend on its threads.
class BatchSplit {
 public:
  /// `groups` is that of the plan. Throws if the parts do not come in this rank's groups, in order.
  BatchSplit(const Communicator& world, int groups, std::span<const Batch> parts);

  bool is_reproducible() const { return is_reproducible_; }
  /// The group of the part that has been entered last.
  int group() const { return group_; }
  bool is_in_last_group() const { return group_ + 1 == own_.first + own_.length; }

  /// Returns whether the part is in a later group than the one before.
  bool enter(const Batch& part);
  void leave() { one_thread_.reset(); }

  /// Calls `end` once for each of this rank's groups, in order: those before the current one, or all that are left.
  void end_earlier_groups(const std::function<void(int)>& end) { end_groups_before(group_, end); }
  void end_all_groups(const std::function<void(int)>& end) { end_groups_before(own_.first + own_.length, end); }

 private:
  void end_groups_before(int64_t group, const std::function<void(int)>& end);

  bool is_reproducible_;
  Range own_;
  int group_, first_open_group_;
  std::optional<OneThread> one_thread_;
};

}  // namespace paddle_dp
