// The attention primitives on cuDNN's fused kernels.
#include "runtime/cuda/kernels/attention.h"

#include <map>

#include <fmt/core.h>

#include "runtime/core/allocator.h"
#include "runtime/core/format.h"
#include "runtime/cuda/card.h"
#include "runtime/cuda/cudnn/attention_plan.h"
#include "runtime/cuda/cudnn_session.h"
#include "runtime/kernels/gpu_abilities.h"
#include "runtime/kernels/map.h"

namespace paddle_dp::cuda {
namespace {

using cudnn::AttentionProblem;
using cudnn::AttentionSlot;
using AttentionAddresses = std::array<void*, AttentionSlot::count>;

// These plans own compiled kernels, which CUDA graphs may refer to. So none is ever dropped.
cudnn::Plan& attention_plan(const CudnnSession& session, const AttentionProblem& problem) {
  static auto& plans = *new std::map<AttentionProblem, cudnn::Plan>;
  if (const auto known = plans.find(problem); known != plans.end()) return known->second;
  return plans.emplace(problem, plan_attention(session.target(), architecture_of(own_card().index), problem))
      .first->second;
}

// The offsets of packed sequences are 32-bit counts of elements.
bool has_small_offsets(const Attention& op) {
  const auto is_small = [](const Tensor& x) {
    return x.size(2) * std::max(x.strides()[2], x.size(1) * x.size(3)) <= INT32_MAX;
  };
  return !op.packed || (is_small(op.query) && is_small(op.key) && is_small(op.value) && is_small(op.output));
}

std::string obstacle_to_fusing(const Attention& op, bool of_gradient) {
  if (!has_small_offsets(op)) return fmt::format("the packed query {} is too large for cuDNN", op.query);
  const CudnnSession session(Stream::compute(op.query.device()));
  const cudnn::Plan& plan = attention_plan(session, AttentionProblem(op, of_gradient));
  if (plan.has_engine()) return "";
  return fmt::format("cuDNN refuses {}the query {}: {}", of_gradient ? "the gradient for " : "", op.query,
                     plan.refusal());
}

// Points the slots of the lengths and offsets at the rows of the table that it returns.
Tensor locate_sequences(const PackedSequences& packed, const AttentionProblem& problem, AttentionAddresses& addresses,
                        const Stream& stream) {
  SequenceRows rows{{{false}, {true}}};
  static_assert(rows.size() == AttentionSlot::count - AttentionSlot::query_lengths);
  for (int slot = 0; slot < AttentionSlot::with_heads; ++slot) {
    const bool of_keys =
        slot == AttentionSlot::key || slot == AttentionSlot::value || slot >= AttentionSlot::key_gradient;
    rows.at(2 + slot) = {of_keys, static_cast<int32_t>(problem.strides.at(slot)[2])};
  }
  const int64_t aligned_columns = (packed.query_starts.numel() + 3) / 4 * 4;
  Tensor table = scratch({std::ssize(rows), aligned_columns}, int32, stream);
  fill_sequence_table(packed, rows, table, stream);
  for (int row = 0; row < std::ssize(rows); ++row)
    addresses.at(AttentionSlot::query_lengths + row) = table[row].address();
  return table;
}

// `addresses` holds those of the gradients, if they are wanted. Returns false if cuDNN cannot do it.
bool attend_on_cudnn(const Attention& op, bool of_gradient, AttentionAddresses addresses, const Stream& stream) {
  if (!has_small_offsets(op)) return false;
  const AttentionProblem problem(op, of_gradient);
  addresses[AttentionSlot::query] = op.query.address();
  addresses[AttentionSlot::key] = op.key.address();
  addresses[AttentionSlot::value] = op.value.address();
  addresses[AttentionSlot::output] = op.output.address();
  addresses[AttentionSlot::log_sums] = op.log_sums.address();
  const Tensor table = op.packed ? locate_sequences(op.packed, problem, addresses, stream) : Tensor();
  const CudnnSession session(stream);
  return session.run(attention_plan(session, problem), addresses);
}

// cuDNN reads whole tiles of these, also past the end of a sequence, where new memory could hold a NaN.
void clear_padding(const Attention& op, const Tensor& by_query, const Stream& stream) {
  if (op.packed) launch(Map<fn::Constant>{{0}, {}, by_query}, stream);
}

void attention(const Attention& op, const Stream& stream) {
  clear_padding(op, op.log_sums, stream);
  if (attend_on_cudnn(op, false, {}, stream)) return;
  log_plain_kernel(Attention::name, obstacle_to_fusing(op, false));
  run_directly(op, stream);
}

void attention_gradient(const AttentionGradient& op, const Stream& stream) {
  const Tensor row_dots = scratch(op.forward.log_sums.shape(), float32, stream);
  clear_padding(op.forward, row_dots, stream);
  AttentionAddresses addresses{};
  addresses[AttentionSlot::output_gradient] = op.output_gradient.address();
  addresses[AttentionSlot::query_gradient] = op.query_gradient.address();
  addresses[AttentionSlot::key_gradient] = op.key_gradient.address();
  addresses[AttentionSlot::value_gradient] = op.value_gradient.address();
  addresses[AttentionSlot::row_dots] = row_dots.address();
  if (attend_on_cudnn(op.forward, true, addresses, stream)) return;
  log_plain_kernel(Attention::name, obstacle_to_fusing(op.forward, true));
  run_directly(op, stream);
}

const KernelRegistration attention_kernels[] = {{DeviceKind::gpu, attention}, {DeviceKind::gpu, attention_gradient}};
[[maybe_unused]] const bool tells_obstacles = (gpu_abilities().obstacle_to_fusing = obstacle_to_fusing, true);

}  // namespace
}  // namespace paddle_dp::cuda
