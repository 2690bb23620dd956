#include "imperative/ops/attention_fused.h"

#include <bit>

#include "runtime/core/lazy_tensor.h"
#include "runtime/kernels/gpu_abilities.h"

namespace paddle_dp {
namespace {

// Returns whether there is an obstacle.
bool is_reported(std::string_view obstacle) {
  if (!obstacle.empty()) log_fallback("attention runs unfused, in tiles", obstacle);
  return !obstacle.empty();
}

// cuDNN compiles kernels for each new shape, which takes about a second. A step of generation has a new length every
// time, and too few scores to gain from fusing.
bool continues_a_cache(const AttentionRules& rules, const AttentionInputs& inputs) {
  return inputs[0].size(2) == 1 || (rules.cached && inputs[0].size(2) != inputs[1].size(2));
}

std::string_view obstacle_in(const AttentionRules& rules, const Tensor& query) {
  if (rules.dropout) return "cuDNN's dropout would depend on the number of ranks";
  if (rules.mask) return "it has a mask; packed sequences need none";
  if (rules.is_packed && query.size(0) > 1) return "a batch holds more than one row of packed sequences";
  for (const AttendedSequence& sequence : rules.sequences) {
    if (rules.causal && sequence.queries != sequence.keys) return "it is causal, but not over as many keys as queries";
    if ((sequence.queries == 0) != (sequence.keys == 0)) return "a sequence has only queries, or only keys";
  }
  return "";
}

Tensor laid_out_by_token(const Tensor& x) { return x.transpose(1, 2).contiguous().transpose(1, 2); }

// `x` itself if the primitive can read it, as it can the parts of one projection's result.
Tensor as_operand(const Tensor& x, bool by_token) {
  bool fits = x.strides()[3] == 1 && reinterpret_cast<uintptr_t>(place_of(x)) % 16 == 0;
  for (int axis = 0; axis < 3; ++axis)
    fits &= x.size(axis) == 1 || (x.strides()[axis] >= x.size(3) && x.strides()[axis] % 8 == 0);
  if (by_token) fits &= (x.size(1) == 1 || x.strides()[1] == x.size(3)) && x.strides()[2] >= x.size(1) * x.size(3);
  if (fits) return x;
  Tensor copy = empty_by_token(x.shape(), x.dtype(), x.device());
  copy.copy_from(x);
  return copy;
}

// The number of sequences and the greatest length are rounded up to powers of two, so that few shapes need compiling.
PackedSequences rounded_up(const std::vector<AttendedSequence>& sequences, Device device) {
  constexpr size_t fewest_sequences = 4;
  uint64_t longest = 64;
  std::vector<int32_t> query_starts{0};
  std::vector<int32_t> key_starts{0};
  for (size_t i = 0; i < std::bit_ceil(std::max(sequences.size(), fewest_sequences)); ++i) {
    const AttendedSequence sequence = i < sequences.size() ? sequences[i] : AttendedSequence{};
    query_starts.push_back(query_starts.back() + static_cast<int32_t>(sequence.queries));
    key_starts.push_back(key_starts.back() + static_cast<int32_t>(sequence.keys));
    longest = std::max<uint64_t>(longest, std::max(sequence.queries, sequence.keys));
  }
  const Tensor of_queries = Tensor::from(query_starts).to(device);
  return {of_queries, key_starts == query_starts ? of_queries : Tensor::from(key_starts).to(device),
          static_cast<int64_t>(std::bit_ceil(longest))};
}

}  // namespace

std::optional<Attention> attend_fused(const AttentionRules& rules, const AttentionInputs& inputs) {
  const auto& [query, key, value] = inputs;
  const Device device = query.device();
  if (device.kind != DeviceKind::gpu || !is_half(query.dtype()) || continues_a_cache(rules, inputs) ||
      is_reported(obstacle_in(rules, query)))
    return {};

  Attention op{{static_cast<float>(rules.scale), rules.causal}};
  if (rules.is_packed) op.packed = rounded_up(rules.sequences, device);
  const int64_t sequences = rules.is_packed ? op.packed.query_starts.numel() - 1 : query.size(0);
  const int64_t longest = rules.is_packed ? op.packed.longest : query.size(2);
  if (rules.window && *rules.window < longest) op.pattern.window = *rules.window;
  op.query = as_operand(query, rules.is_packed);
  op.key = as_operand(key, rules.is_packed);
  op.value = as_operand(value, rules.is_packed);
  op.output = empty_by_token(query.shape().with(3, value.size(3)), query.dtype(), device);
  op.log_sums = Tensor::empty({sequences, query.size(1), longest}, float32, device);
  if (is_reported(gpu_abilities().obstacle_to_fusing(op, false))) return {};
  launch(op);
  return op;
}

std::optional<AttentionInputs> fused_attention_gradients(const Attention& forward, const Tensor& gradient) {
  if (is_reported(gpu_abilities().obstacle_to_fusing(forward, true))) return {};
  const auto like = [](const Tensor& x) { return empty_by_token(x.shape(), x.dtype(), x.device()); };
  const AttentionGradient op{forward, as_operand(laid_out_by_token(gradient.to(forward.output.dtype())), true),
                             like(forward.query), like(forward.key), like(forward.value)};
  launch(op);
  return AttentionInputs{op.query_gradient, op.key_gradient, op.value_gradient};
}

}  // namespace paddle_dp
