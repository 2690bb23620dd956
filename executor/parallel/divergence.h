#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace paddle_dp {

/// Tells from the losses how far a run is known to be healthy. Weights that blow up stay finite for a while, so a
/// checkpoint can be trusted only once a later step has had an ordinary loss. A loss is ordinary if it is at most twice
/// the lowest running mean so far, or at most halfway back from there to the run's first loss.
struct LossHistory {
  /// Takes the loss of an applied step, which started from the weights after `steps_before` steps.
  void add(int64_t steps_before, double loss);
  /// Whether a loss is not finite, or is too large for any model that has learnt: over 10, and 10 times the first.
  bool has_blown_up(double loss) const;

  std::optional<double> first_loss{};
  double running_mean = 0, lowest_mean = 0;
  /// The weights after this many steps, and all earlier ones, are from before any blow-up.
  int64_t healthy_steps = 0;
};

/// Where a step's numbers stopped being finite.
struct NonFiniteCause {
  /// The first parameter whose gradient was not finite; empty if only the loss was not.
  std::string parameter;
  /// The rank and what it saw, as "on rank 1, where the loss was nan". Empty if only the summed gradients showed it.
  std::string place;
};

/// The steps since the last applied one that were skipped because they were not finite. A loss scaler's normal
/// backing off is not among them.
class NonFiniteSteps {
 public:
  void add(int64_t step, const NonFiniteCause& cause);
  void clear() { *this = {}; }

  int64_t count() const { return count_; }
  /// Which steps they were, and where it began.
  std::string describe() const;

 private:
  int64_t count_ = 0, first_step_ = 0, last_step_ = 0;
  NonFiniteCause cause_;
};

}  // namespace paddle_dp
