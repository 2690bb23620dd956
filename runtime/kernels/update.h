#pragma once

#include <array>
#include <vector>

#include <paddle_dp/kernel.h>

#include "runtime/kernels/update_rules.h"

namespace paddle_dp {

/// The numbers of one parameter's update.
template <class Rule>
struct UpdateSettings {
  Rule rule;
  rule::Preparation preparation;
};

/// One parameter's part of an update. Its tensors are contiguous, and all float32 or all float64.
template <class Rule>
struct UpdateTarget {
  Rule rule;
  rule::Preparation preparation;
  Tensor weight;
  std::array<Tensor, Rule::states> state;
  Tensor gradient;
  /// If defined, `weight` and `state` are tables, and `gradient` has only these rows: valid, distinct and ascending.
  /// Unless `every_row` is set, the rows of `weight` may then have gaps between them.
  Tensor rows;
  /// Whether the other rows are updated too, with a gradient of zero.
  bool every_row = false;
  /// If defined, it gets the new weights in 16 bits. The gradient must be dense.
  Tensor half_weight{};
  /// For an update that is queued before the host knows its outcome. `settings` has the bytes of an `UpdateSettings`,
  /// which take the place of the two fields above. The gradient is also multiplied by `scale`, a float64[1]. If that is
  /// NaN, nothing is written.
  Tensor settings{}, scale{};
};

/// Unscales, clips and applies the gradients of many parameters, in one pass over each.
template <class Rule>
struct Update {
  static constexpr std::string_view name = Rule::name;
  std::vector<UpdateTarget<Rule>> targets;

  static void tensors(auto& self, auto&& reads, auto&& writes) {
    for (auto& target : self.targets) {
      reads(target.gradient), reads(target.rows), reads(target.settings), reads(target.scale);
      writes(target.weight), writes(target.half_weight);
      for (auto& state : target.state) writes(state);
    }
  }
  /// Only targets that take their numbers from `settings` are ever recorded.
  auto numbers() const { return std::tuple(targets.size()); }
};

/// Decides on the device whether a step is applied, as the host will from the same sums. All tensors are float64.
/// `scales[i]` gets what turns parameter i's summed gradient into its true, clipped one, or NaN if the step is skipped.
/// It is skipped if its losses count nothing, if the loss or the norm is not finite, or if a kernel has met a bad
/// index.
struct JudgeStep {
  static constexpr std::string_view name = "judge_step";
  /// The loss is the sum of `loss_sums` over that of `loss_counts`. `squared_norms` has one for each parameter.
  Tensor loss_sums, loss_counts, squared_norms;
  /// What backward has divided and multiplied the losses by. Then, for each parameter, the limits on the global norm
  /// and on its own.
  Tensor constants;
  Tensor scales;

  static void tensors(auto& self, auto&& reads, auto&& writes) {
    reads(self.loss_sums), reads(self.loss_counts), reads(self.squared_norms), reads(self.constants);
    writes(self.scales);
  }
};

/// The arithmetic of `JudgeStep`, on every device.
struct StepJudge {
  explicit StepJudge(const JudgeStep& op)
      : loss_sums(op.loss_sums.data<double>()),
        loss_counts(op.loss_counts.data<double>()),
        squared_norms(op.squared_norms.data<double>()),
        constants(op.constants.data<double>()),
        groups(op.loss_sums.numel()),
        parameters(op.squared_norms.numel()) {}

  PADDLE_DP_PORTABLE static double total(const double* terms, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) sum += terms[i];
    return sum;
  }

  PADDLE_DP_PORTABLE double scale_of(int64_t parameter) const {
    const double count = total(loss_counts, groups);
    const double scale = rule::true_gradient_scale(constants[0], count, constants[1]);
    const double norm = std::sqrt(total(squared_norms, parameters)) * scale;
    if (!(std::abs(total(loss_sums, groups) / count) < INFINITY && norm < INFINITY)) return NAN;
    const double* limits = constants + 2 + 2 * parameter;
    return rule::clipped_scale(scale, norm, limits[0], squared_norms[parameter], limits[1]);
  }

  const double *loss_sums, *loss_counts, *squared_norms, *constants;
  int64_t groups, parameters;
};

}  // namespace paddle_dp
