#include "imperative/ops/attention_export.h"

#include "imperative/nn/dropout_draw.h"
#include "imperative/ops/row_ops.h"

namespace paddle_dp {
namespace {

// Where the entries of packed sequences lie. Each is a vector along the length.
struct PlacesInSequences {
  PlacesInSequences(const Variable& x, const Tensor& offsets, bool from_end) : place(arange(x.size(-2), x.device())) {
    if (!offsets && from_end) place = place - x.size(-2);
    if (!offsets) return;
    const Tensor starts = as_indices("attention", offsets, x.device());
    sequence = group_of_each_position(starts, x.size(-2));
    place = place - embedding(starts, from_end ? sequence + 1 : sequence).value();
  }

  Tensor place, sequence;
};

// Broadcasts to [..., queries, keys]. Undefined if every query sees every key.
Tensor keys_seen(const Variable& query, const Variable& key, const AttentionOptions& options) {
  const PlacesInSequences queries(query, options.offsets, options.cached);
  const PlacesInSequences keys(key, options.key_offsets ? options.key_offsets : options.offsets, options.cached);
  Tensor seen;
  const auto only = [&](const Tensor& allowed) { seen = seen ? seen * allowed : allowed; };
  if (options.offsets) only(equal(unsqueeze(queries.sequence, 1), keys.sequence));
  if (options.causal) only(less_equal(keys.place, unsqueeze(queries.place, 1)));
  if (options.window) only(greater(keys.place, unsqueeze(queries.place - *options.window, 1)));
  const Tensor mask = options.mask ? options.mask.to(query.device()) : Tensor{};
  if (mask) only(is_floating(mask.dtype()) ? not_equal(mask, -INFINITY) : not_equal(mask, 0));
  return seen;
}

// Without the guard that `softmax` exports, which would read all scores once more.
Variable bare_softmax(const Variable& scores) {
  onnx::Mapping graph("attention");
  return graph.gives(softmax(scores), graph.add("Softmax", {scores}, {{"axis", -1}}));
}

}  // namespace

Variable export_attention(const Variable& query, const Variable& key, const Variable& value,
                          const AttentionOptions& options) {
  if (options.dropout) nn::DropoutDraw::next(*options.dropout);  // It refuses in training mode.
  const auto for_each_head = [&](const Variable& x) {
    return x.rank() < 3 || x.size(-3) == query.size(-3) ? x : repeat_interleave(x, query.size(-3) / x.size(-3), -3);
  };
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  Variable scores = matmul(query, transpose(for_each_head(key), -1, -2)) * scale;
  const Tensor seen = keys_seen(query, key, options);
  if (!seen) return matmul(bare_softmax(scores), for_each_head(value));
  // A finite term keeps NaN out of a row that sees no key, and out of a quantiser's statistics.
  const double hidden = query.dtype() == float16 ? -6e4 : -1e38;
  const bool adds = options.mask && is_floating(options.mask.dtype());
  const Operand terms = adds ? maximum(options.mask.to(query.device()).to(query.dtype()), hidden / 2) : Operand(0);
  scores += where(seen, terms, scalar_like(query, hidden));
  const Variable result = matmul(bare_softmax(scores), for_each_head(value));
  return options.mask || options.offsets ? result * max(seen.to(result.dtype()), -1, true) : result;
}

}  // namespace paddle_dp
