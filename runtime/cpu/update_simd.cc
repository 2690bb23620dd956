#include <vector>

#include "runtime/cpu/parallel.h"
#include "runtime/cpu/row_access.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/kernels/update.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/update_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

// Updates `count` elements of the state from `first` on, and of the weight from `first + gaps` on.
template <class T, class Rule>
void update_run(const UpdateTarget<Rule>& target, int64_t first, const T* __restrict gradient, int64_t count,
                int64_t gaps = 0) {
  const Rule rule = target.rule;
  const rule::Preparation preparation = target.preparation;
  T* __restrict weight = target.weight.template data<T>() + first + gaps;
  std::array<T*, Rule::states> states;
  for (int s = 0; s < Rule::states; ++s) states[s] = target.state[s].template data<T>() + first;
  for (int64_t i = 0; i < count; ++i) {
    std::array<T, Rule::states> state;
    for (int s = 0; s < Rule::states; ++s) state[s] = states[s][i];
    rule.apply(weight[i], preparation.apply(weight[i], gradient[i]), state.data());
    for (int s = 0; s < Rule::states; ++s) states[s][i] = state[s];
  }
}

template <class T, class Rule>
void update_listed_rows(const UpdateTarget<Rule>& target) {
  const auto rows = target.rows.template values<const int64_t>();
  const int64_t width = target.weight.size(1);
  const int64_t gap = target.weight.strides()[0] - width;
  parallel_for(std::ssize(rows), width, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) {
      const int64_t ahead = rows[std::min(i + rows_ahead, last - 1)];
      prefetch_row(target.weight.template data<T>() + ahead * (width + gap), width * sizeof(T));
      for (const Tensor& state : target.state) prefetch_row(state.data<T>() + ahead * width, width * sizeof(T));
      update_run(target, rows[i] * width, target.gradient.template data<T>() + i * width, width, rows[i] * gap);
    }
  });
}

template <class T, class Rule>
void update_every_row(const UpdateTarget<Rule>& target) {
  const auto rows = target.rows.template values<const int64_t>();
  const int64_t width = target.weight.size(1);
  const std::vector<T> zeros(std::max<int64_t>(width, 1024));
  const int64_t rows_of_zeros = std::ssize(zeros) / width;
  parallel_for(target.weight.size(0), width, [&](int64_t row, int64_t last) HWY_ATTR {
    auto listed = std::lower_bound(rows.begin(), rows.end(), row);
    while (row < last) {
      const int64_t absent = std::min({listed == rows.end() ? last : *listed, last, row + rows_of_zeros}) - row;
      const T* gradient =
          absent > 0 ? zeros.data() : target.gradient.template data<T>() + (listed++ - rows.begin()) * width;
      update_run(target, row * width, gradient, std::max<int64_t>(absent, 1) * width);
      row += std::max<int64_t>(absent, 1);
    }
  });
}

template <class T, class Rule>
void update_target(const UpdateTarget<Rule>& target) {
  if (target.weight.numel() == 0) return;
  if (target.rows) return target.every_row ? update_every_row<T>(target) : update_listed_rows<T>(target);
  parallel_for(target.weight.numel(), 1, [&](int64_t first, int64_t last) HWY_ATTR {
    update_run(target, first, target.gradient.template data<T>() + first, last - first);
  });
}

template <class Rule>
void update(const Update<Rule>& op, const Stream& /*stream*/) {
  const auto run = [](const UpdateTarget<Rule>& target) {
    target.weight.dtype() == float64 ? update_target<double>(target) : update_target<float>(target);
    if (target.half_weight) target.half_weight.copy_from(target.weight.reshape(target.half_weight.shape()));
  };
  for (const UpdateTarget<Rule>& target : op.targets) {
    if (!target.settings) {
      run(target);
    } else if (const double scale = *target.scale.template data<double>(); !std::isnan(scale)) {
      const auto& settings = *target.settings.template data<UpdateSettings<Rule>>();
      UpdateTarget<Rule> settled = target;
      settled.rule = settings.rule;
      settled.preparation = settings.preparation;
      settled.preparation.scale *= scale;
      run(settled);
    }
  }
}

void judge_step(const JudgeStep& op, const Stream& /*stream*/) {
  const StepJudge judge(op);
  for (int64_t i = 0; i < judge.parameters; ++i) op.scales.data<double>()[i] = judge.scale_of(i);
}

template <class... Rule>
void register_rules(const std::tuple<Rule...>& /*rules*/) {
  (KernelRegistration(DeviceKind::cpu, update<Rule>), ...);
}

void register_update_kernels() {
  register_rules(rule::All{});
  KernelRegistration(DeviceKind::cpu, judge_step);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_update_kernels)
#endif
