#pragma once

#include <paddle_dp/data_parallel.h>

#include "executor/sync/synchroniser.h"
#include "runtime/capture/recordings.h"

namespace paddle_dp {

/// Records the forward and backward of a `DataParallel`'s parts, and replays them. Each rank decides for itself, since
/// a replay makes the same collectives as the code that it stands for.
class PartCapture {
 public:
  PartCapture(Device device, const Synchroniser& synchroniser) : device_(device), synchroniser_(synchroniser) {}

  /// What a part's kernels depend on, besides its shapes and the gradients so far.
  struct Circumstances {
    Step::Site loop;
    bool is_last_backward = false;
  };
  /// Replays the part and returns true, or leaves it to the program. `part` must live until `finish`.
  bool replay(const Batch& part, const Circumstances& circumstances);
  /// While a part is being recorded, the copy of it that the program must use. Otherwise null.
  const Batch* recorded_part() const { return recorded_part_ ? &*recorded_part_ : nullptr; }
  /// These are as in `capture::Recordings`.
  void finish();
  void abandon(std::string_view reason = {}) noexcept;
  void doubt_all();

  /// A line for the plan.
  std::string describe() const;

 private:
  std::string_view obstacle() const;
  capture::Recordings::Key key_of(const Batch& part, const Circumstances& circumstances) const;
  void record_inputs();
  void record_gradients() const;

  Device device_;
  const Synchroniser& synchroniser_;
  std::optional<capture::Recordings> recordings_;  // For the strategies of one plan.
  int64_t plan_number_ = 0;
  const Batch* part_ = nullptr;
  std::optional<Batch> recorded_part_;
  std::string obstacle_;
  int64_t parts_ = 0, replayed_parts_ = 0;
};

}  // namespace paddle_dp
