#pragma once

#include <paddle_dp/loss.h>
#include <paddle_dp/optim.h>

namespace paddle_dp {

struct LossScalerOptions {
  double initial_scale = 65536;
  /// The scale grows by this factor after `growth_interval` steps in a row without overflow.
  double growth = 2;
  int64_t growth_interval = 2000;
  /// An overflow multiplies it by this.
  double backoff = 0.5;
  /// The floor and the ceiling. They widen to take in the initial scale.
  double min_scale = 1;
  double max_scale = 0x1p32;
  /// After this many overflows in a row at the floor, no scale will help, and training ends with `Diverged`.
  int64_t patience = 16;
};

/// Dynamic loss scaling: keeps float16 gradients as large as they can be without overflowing, so that few underflow.
/// Give it to a `DataParallel`, or use it alone:
///
///     scaler.scaled(loss).backward();
///     const bool applied = scaler.step(optimizer).applied;
class LossScaler {
 public:
  explicit LossScaler(const LossScalerOptions& options = {});

  const LossScalerOptions& options() const { return options_; }
  double scale() const { return progress_.scale; }
  /// The mean loss times the scale.
  Variable scaled(const Loss& loss) const;
  /// Updates with the unscaled gradients unless one has overflowed, then adjusts the scale. Throws if `is_stuck`.
  UpdateResult step(const Optimizer& optimizer);

  /// Adjusts the scale after a step that the caller has checked.
  void update(bool overflowed);
  bool is_stuck() const { return progress_.overflows_at_floor >= options_.patience; }

  /// All that changes from step to step.
  struct Progress {
    double scale = 1;
    int64_t good_steps = 0;
    int64_t overflows_at_floor = 0;
  };
  const Progress& progress() const { return progress_; }
  void restore(const Progress& progress) { progress_ = progress; }

 private:
  LossScalerOptions options_;
  Progress progress_;
};

}  // namespace paddle_dp
