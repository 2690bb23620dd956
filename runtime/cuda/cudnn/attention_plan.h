#pragma once

#include <array>

#include "runtime/cuda/cudnn/plan.h"
#include "runtime/kernels/attention.h"

namespace paddle_dp::cuda::cudnn {

/// The tensors of `Attention` and `AttentionGradient`, and what else cuDNN wants.
struct AttentionSlot {
  enum : uint8_t {
    query,
    key,
    value,
    output,
    output_gradient,
    query_gradient,
    key_gradient,
    value_gradient,
    with_heads,  ///< The number of those above.
    log_sums = with_heads,
    row_dots,  ///< Room for as many floats as `log_sums` has.
    /// For packed sequences, int32[sequences].
    query_lengths,
    key_lengths,
    /// For packed sequences, int32[sequences + 1] for each tensor with heads: the element at which each starts.
    first_offsets,
    count = first_offsets + with_heads
  };
};

/// All that a plan depends on. For packed sequences that is not their total length, which differs in every step.
struct AttentionProblem {
  using FourAxes = std::array<int64_t, 4>;

  AttentionProblem(const Attention& op, bool of_gradient);
  auto operator<=>(const AttentionProblem&) const = default;

  bool is_gradient, is_packed;
  DType dtype;
  AttentionPattern pattern;
  /// By slot: [sequences, heads, most tokens, width].
  std::array<FourAxes, AttentionSlot::with_heads> shapes{}, strides{};
};

/// `architecture` is that of the target, such as 90.
Plan plan_attention(const Target& target, int architecture, const AttentionProblem& problem);

}  // namespace paddle_dp::cuda::cudnn
