#pragma once

#include <functional>
#include <string>
#include <vector>

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// What an `UpdateRule` works on. All the tensors have one shape, type and device.
struct ParameterUpdate {
  /// Overwrite it with the new weights. Unless the rule needs whole tensors, it may be any piece of a parameter, in any
  /// shape: a slice under a sharded update, or the rows that a sparse gradient has.
  Tensor weight;
  /// Unscaled and clipped. Do not write to it.
  Tensor gradient;
  /// One for each name in `UpdateRule::state`, and zeros at first. Overwrite them too.
  std::vector<Tensor> state;
  /// With the schedule and the parameter's group applied.
  double learning_rate = 0;
  /// 0 unless the rule `applies_weight_decay`.
  double weight_decay = 0;
  /// This parameter's updates so far, including this one.
  int64_t step = 1;
};

/// One optimizer's arithmetic. Give it to `Optimizer`, which adds groups, schedules, clipping, sparse gradients, the
/// sharded update and checkpoints. A rule that is written in ops runs on every device.
struct UpdateRule {
  /// Checkpoints store it, and a resume with another is refused.
  std::string name;
  /// The names of the tensors that it keeps for each parameter, such as "exp_avg".
  std::vector<std::string> state{};
  /// It runs under `NoGrad`. It must keep no state of its own, because checkpoints would miss that.
  std::function<void(const ParameterUpdate&)> apply{};
  /// Whether an element's update depends on other elements, as through a norm or a matrix product. If so, `apply`
  /// always gets a whole parameter in its own shape.
  bool needs_whole_tensors = false;
  /// Whether a zero gradient can change the weight or the state, as it does with momentum. If not, only the rows that
  /// a sparse gradient has are updated.
  bool moves_without_gradient = true;
  /// Whether `apply` uses `weight_decay` itself, as AdamW does. Otherwise the decay is added to the gradient as an L2
  /// penalty.
  bool applies_weight_decay = false;
  /// Whether the first tensor of the state is a momentum. DGC clears that for the elements that it has sent.
  bool has_momentum = false;
  /// The numbers that `apply` depends on, such as the betas. A job whose processes differ in them is refused.
  std::vector<double> constants{};
};

}  // namespace paddle_dp
