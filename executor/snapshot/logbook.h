#pragma once

#include <paddle_dp/data_parallel.h>

#include "executor/snapshot/region.h"

namespace paddle_dp {

/// A run's steps and resizes, over all its generations. Each host has a copy, which its first rank writes.
class Logbook {
 public:
  /// Collective: takes over the longest copy, up to the `step` at which the run goes on.
  Logbook(const Communicator& world, RestartNotices& notices, const Area& area, bool writes, int64_t run, int64_t step);

  void add_step(int64_t step, const StepResult& result);
  /// Collective, when the ranks have got going again: records what the change has cost, if there has been one.
  void end_stall();

  const std::vector<Resize>& resizes() const { return resizes_; }
  const std::vector<StepResult>& earlier_steps() const { return earlier_steps_; }

 private:
  struct Header;
  template <class Record>
  std::vector<Record> longest_copy(Region& region, int64_t count) const;
  template <class Record>
  void append(Region& region, std::atomic<int64_t>& count, const Record& record) const;

  Communicator world_;
  RestartNotices& notices_;
  bool writes_;
  Region header_region_, step_region_, resize_region_;
  Header* header_;
  std::vector<Resize> resizes_;
  std::vector<StepResult> earlier_steps_;
  std::optional<Resize> pending_;
  std::chrono::steady_clock::time_point stalled_since_;
};

}  // namespace paddle_dp
