#include <paddle_dp/sequence.h>

#include "imperative/autograd/part_context.h"
#include "imperative/ops/support.h"

namespace paddle_dp::nn {
namespace {

// From [batch, length, count * width] to `count` views of [batch, heads, length, width / heads].
std::vector<Variable> split_heads(const Variable& x, int64_t count, int64_t heads) {
  require(x.rank() == 3, "MultiHeadAttention: needs sequences of the shape [batch, length, width], not {} axes",
          x.rank());
  const Variable all = transpose(reshape(x, {x.size(0), x.size(1), count * heads, x.size(2) / (count * heads)}), 1, 2);
  return split(all, 1, std::vector(count, heads));
}

}  // namespace

MultiHeadAttention::MultiHeadAttention(int64_t width, int64_t heads, Generator& rng,
                                       const MultiHeadAttentionOptions& options)
    : qkv(add_module("qkv", Linear{width, 3 * width, rng})),
      out(add_module("out", Linear{width, width, rng})),
      heads_(heads) {
  require(heads > 0 && width % heads == 0, "MultiHeadAttention: a width of {} cannot be shared by {} heads", width,
          heads);
  if (options.dropout != 0) dropout_ = add_module("dropout", Dropout{options.dropout, rng});
}

Variable MultiHeadAttention::operator()(const Variable& x, const AttentionOptions& options) const {
  const std::vector<Variable> parts = split_heads(qkv(x), 3, heads_);
  return attend(parts[0], parts[1], parts[2], options);
}

Variable MultiHeadAttention::operator()(const Variable& x, const Variable& memory,
                                        const AttentionOptions& options) const {
  const int64_t width = out.weight.size(0);
  const auto project = [&](const Variable& input, int64_t first, int64_t count) {
    return split_heads(qkv.some_outputs(input, first * width, count * width), count, heads_);
  };
  const std::vector<Variable> keys_and_values = project(memory, 1, 2);
  return attend(project(x, 0, 1)[0], keys_and_values[0], keys_and_values[1], options);
}

Variable MultiHeadAttention::attend(const Variable& queries, const Variable& keys, const Variable& values,
                                    const AttentionOptions& options) const {
  AttentionOptions own = options;
  if (!own.dropout) own.dropout = dropout_;
  return out(flatten(transpose(attention(queries, keys, values, own), 1, 2), 2));
}

TransformerBlock::TransformerBlock(int64_t width, int64_t heads, Generator& rng, const TransformerBlockOptions& options)
    : norm1(add_module("norm1", LayerNorm{width, options.epsilon})),
      attention(add_module("attention", MultiHeadAttention{width, heads, rng, {options.attention_dropout}})),
      norm2(add_module("norm2", LayerNorm{width, options.epsilon})),
      up(add_module("up", Linear{width, options.hidden_width.value_or(4 * width), rng})),
      down(add_module("down", Linear{up.weight.size(0), width, rng})),
      dropout_(add_module("dropout", Dropout{options.dropout, rng})),
      options_(options) {}

Variable TransformerBlock::operator()(const Variable& x, const AttentionOptions& options) const {
  return advance({x}, options).sum();
}

Residual TransformerBlock::advance(const Residual& x, const AttentionOptions& options) const {
  const PartContext* part = PartContext::current();
  const bool samples_are_packed = part != nullptr && part->sample_ids && options.offsets && x.stream.size(0) == 1 &&
                                  options.offsets.numel() == part->sample_ids.numel() + 1;
  const SampleLayout layout = samples_are_packed ? SampleLayout{.axis = 1, .offsets = options.offsets} : SampleLayout{};
  const auto half_block = [&](const Residual& input, const LayerNorm& norm, const auto& body) -> Residual {
    if (!options_.norm_first) {
      const Variable stream = input.sum();
      return {norm.of_sum({stream, dropout_(body(stream), layout)}).normed};
    }
    // Only a product uses the result, so it may as well be stored in the type that the product would cast it to.
    const std::optional<DType> type = input.stream.dtype() == float32 ? Autocast::current() : std::nullopt;
    const NormedResidual both = norm.of_sum(input, type);
    return {both.sum, dropout_(body(both.normed), layout)};
  };
  const Residual mixed = half_block(x, norm1, [&](const Variable& input) { return attention(input, options); });
  return half_block(mixed, norm2,
                    [&](const Variable& input) { return down(up.activated(input, options_.activation)); });
}

}  // namespace paddle_dp::nn
