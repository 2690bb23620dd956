#include "runtime/cuda/faults.h"
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/cuda/kernels/packs.h"
#include "runtime/cuda/kernels/sorted.h"
#include "runtime/kernels/update.h"

namespace paddle_dp::cuda {
namespace {

constexpr int64_t elements_a_block = int64_t{pack_width} * block_lanes;

template <class Rule, class T>
struct UpdatePart {
  UpdatePart() = default;
  explicit UpdatePart(const UpdateTarget<Rule>& target)
      : rule(target.rule),
        preparation(target.preparation),
        settings(target.settings.template data<UpdateSettings<Rule>>()),
        scale(target.scale.template data<double>()),
        half_weight(target.half_weight),
        gradient(target.gradient.template data<T>()),
        rows(target.rows.template data<int64_t>()),
        listed(target.rows ? target.rows.numel() : 0),
        gap(target.rows ? target.weight.strides()[0] - target.weight.size(1) : 0),
        width(target.rows ? target.weight.size(1) : 0),
        every_row(target.every_row) {
    count = target.rows && !every_row ? listed * width : target.weight.numel();
    arrays[0] = target.weight.template data<T>();
    for (int s = 0; s < Rule::states; ++s) arrays[s + 1] = target.state[s].template data<T>();
    takes_packs = std::is_same_v<T, float> && !target.rows && is_pack_aligned(gradient) &&
                  is_pack_aligned(half_weight.first) && std::all_of(arrays, std::end(arrays), is_pack_aligned);
  }

  // Returns whether the update is applied.
  PADDLE_DP_PORTABLE bool read_settings() {
    if (settings == nullptr) return true;
    rule = settings->rule;
    preparation = settings->preparation;
    preparation.scale *= *scale;
    return !std::isnan(*scale);
  }

  PADDLE_DP_PORTABLE T gradient_of_any_row(int64_t i) const {
    const int64_t place = last_at_most(rows, listed, i / width);
    return listed > 0 && rows[place] == i / width ? gradient[place * width + i % width] : 0;
  }

  PADDLE_DP_PORTABLE void update(int64_t i) const {
    const bool sparse = width > 0;
    const int64_t at = sparse && !every_row ? rows[i / width] * width + i % width : i;
    const T own_gradient = sparse && every_row ? gradient_of_any_row(i) : gradient[i];
    T values[Rule::states + 1];
    const int64_t weight_at = sparse ? at + at / width * gap : at;
    for (int s = 0; s <= Rule::states; ++s) values[s] = arrays[s][s == 0 ? weight_at : at];
    rule.apply(values[0], preparation.apply(values[0], own_gradient), values + 1);
    for (int s = 0; s <= Rule::states; ++s) arrays[s][s == 0 ? weight_at : at] = values[s];
    if (half_weight) half_weight.set(at, static_cast<float>(values[0]));
  }

  PADDLE_DP_PORTABLE void update_pack(int64_t first) const {
    if constexpr (std::is_same_v<T, float>) {
      const auto gradients = load_pack(gradient + first);
      Pack<float, pack_width> packs[Rule::states + 1];
      for (int s = 0; s <= Rule::states; ++s) packs[s] = load_pack(arrays[s] + first);
      for (int k = 0; k < pack_width; ++k) {
        T state[Rule::states + 1];
        for (int s = 0; s < Rule::states; ++s) state[s] = packs[s + 1][k];
        rule.apply(packs[0][k], preparation.apply(packs[0][k], gradients[k]), state);
        for (int s = 0; s < Rule::states; ++s) packs[s + 1][k] = state[s];
      }
      for (int s = 0; s <= Rule::states; ++s) store_pack(arrays[s] + first, packs[s]);
      if (half_weight) store(half_weight, first, packs[0]);
    }
  }

  Rule rule;
  rule::Preparation preparation;
  const UpdateSettings<Rule>* settings;
  const double* scale;
  Elements<float> half_weight;
  T* arrays[Rule::states + 1];  // The weight, then its state.
  const T* gradient;
  const int64_t* rows;
  int64_t listed, gap, count;
  Divisor width;
  bool every_row, takes_packs;
};

// One launch takes as many parameters as its arguments can list.
template <class Rule, class T>
struct UpdateParts {
  using Shared = NothingShared;
  static constexpr int capacity = 20;
  UpdatePart<Rule, T> parts[capacity];
  int64_t first_blocks[capacity + 1];
  int count;

  PADDLE_DP_PORTABLE void operator()(Block block, Shared& /*shared*/) const {
    const int64_t index = last_at_most(first_blocks, count, block.index);
    UpdatePart<Rule, T> part = parts[index];
    if (!part.read_settings()) return;
    const int64_t first = (block.index - first_blocks[index]) * elements_a_block;
    const int64_t last = math::min(first + elements_a_block, part.count);
    if (part.takes_packs && last - first == elements_a_block)
      return part.update_pack(first + int64_t{block.lane} * pack_width);
    for (int64_t i = first + block.lane; i < last; i += block_lanes) part.update(i);
  }
};

template <class Rule, class T>
void update_targets_of_type(const Update<Rule>& op, const Stream& stream) {
  UpdateParts<Rule, T> batch{};
  const auto flush = [&] {
    launch_blocks(batch.first_blocks[batch.count], batch, stream);
    batch = {};
  };
  for (const UpdateTarget<Rule>& target : op.targets) {
    if (target.weight.dtype() != dtype_of<T>() || target.weight.numel() == 0) continue;
    const UpdatePart<Rule, T> part(target);
    batch.parts[batch.count] = part;
    batch.first_blocks[batch.count + 1] = batch.first_blocks[batch.count] + divide_up(part.count, elements_a_block);
    if (++batch.count == batch.capacity) flush();
  }
  flush();
}

template <class Rule>
void update(const Update<Rule>& op, const Stream& stream) {
  update_targets_of_type<Rule, float>(op, stream);
  update_targets_of_type<Rule, double>(op, stream);
}

template <class... Rule>
bool register_rules(const std::tuple<Rule...>& /*rules*/) {
  (KernelRegistration(DeviceKind::gpu, update<Rule>), ...);
  return true;
}

struct JudgeParameters {
  StepJudge judge;
  double* scales;
  const FaultReport* faults;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    scales[i] = faults->kind == FaultKind::none ? judge.scale_of(i) : NAN;
  }
};

void judge_step(const JudgeStep& op, const Stream& stream) {
  for_each(op.scales.numel(), JudgeParameters{StepJudge(op), op.scales.data<double>(), fault_report()}, stream);
}

const KernelRegistration judge_step_kernel{DeviceKind::gpu, judge_step};
[[maybe_unused]] const bool rules_registered = register_rules(rule::All{});

}  // namespace
}  // namespace paddle_dp::cuda
