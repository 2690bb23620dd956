#pragma once

#include <memory>
#include <optional>

#include <paddle_dp/data_parallel.h>

namespace paddle_dp {

/// How long a run is, as far as that is known. It ends at whichever limit comes first.
struct RunLength {
  std::optional<int64_t> epochs{};
  std::optional<int64_t> steps{};
  /// If it is not given, it is known once an epoch has ended.
  std::optional<int64_t> steps_per_epoch{};
};

/// Shows epoch, loss, samples a second, loss scale and time left on rank 0's standard output: as one live line on a
/// terminal, and otherwise as a plain line every ten seconds. The program may print lines of its own meanwhile.
/// Nothing here is collective.
class Progress {
 public:
  explicit Progress(const Communicator& world, const RunLength& length = {});
  ~Progress();

  /// Call it with the result of every `commit`.
  void record(const DataParallel& parallel, const StepResult& step);
  /// Leaves a plain line for the last step. The destructor does so too.
  void finish();

 private:
  class Display;
  std::unique_ptr<Display> display_;  // Null on the other ranks.
};

}  // namespace paddle_dp
