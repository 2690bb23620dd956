#include "runtime/kernels/attention.h"

#include "runtime/kernels/samples/collection.h"

namespace paddle_dp::samples {
namespace {

// The operands are parts of one projection's result, of the shape [batch, heads + 2 * key_heads, length, width].
void add_attentions(Collection& all, DType dtype, const AttentionPattern& pattern, const Shape& query,
                    int64_t key_heads, const PackedSequences& packed = {}) {
  constexpr double tolerance = 5e-3;  // cuDNN rounds the probabilities, and their gradients, to 16 bits.
  const auto by_token = [&](int64_t heads) {
    return all.random({query[0], query[2], heads, query[3]}, dtype).transpose(1, 2);
  };
  const int64_t heads = query[1];
  const Tensor projected = by_token(heads + 2 * key_heads);
  const Shape of_sums =
      packed ? Shape{packed.query_starts.numel() - 1, heads, packed.longest} : Shape{query[0], heads, query[2]};
  Attention op{pattern,
               packed,
               projected.slice(1, 0, heads),
               projected.slice(1, heads, key_heads),
               projected.slice(1, heads + key_heads, key_heads),
               by_token(heads),
               all.random(of_sums, float32)};
  void (*const drop_sums)(std::vector<Tensor>&) = [](std::vector<Tensor>& outputs) { outputs.pop_back(); };
  all.add(op, tolerance, packed ? drop_sums : nullptr);
  op.output = by_token(heads);
  op.log_sums = Tensor::zeros(of_sums);
  launch(op);
  all.add(AttentionGradient{op, by_token(heads), by_token(heads), by_token(key_heads), by_token(key_heads)}, tolerance);
}

}  // namespace

// They are few, because cuDNN compiles a kernel for each.
void add_attention_samples(Collection& all) {
  add_attentions(all, bfloat16, {0.125F, true}, {2, 2, 20, 64}, 2);
  add_attentions(all, float16, {0.2F, true, 5}, {1, 4, 19, 72}, 2);
  const auto starts = [](const std::vector<int32_t>& values) { return Tensor::from(values); };
  add_attentions(all, float16, {0.25F}, {1, 2, 23, 16}, 1, {starts({0, 9, 9, 10, 23}), starts({0, 3, 3, 17, 23}), 64});
}

}  // namespace paddle_dp::samples
