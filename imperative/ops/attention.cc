#include "imperative/ops/products.h"
#include "imperative/ops/support.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp {
namespace {

// Few enough to keep the scores small, and enough for matrix products at full speed.
constexpr int64_t queries_at_a_time = 128;

struct ScoreRules {
  Tensor mask;  // Additive, in the shape of the scores.
  bool causal;
  double scale;

  // The probabilities of some `queries`, the first of which is number `first`, over the keys that any of them sees.
  Tensor probabilities(const Tensor& queries, int64_t first, const Tensor& keys) const {
    const int64_t count = queries.size(-2);
    const int64_t seen = causal ? std::min(first + count, keys.size(-2)) : keys.size(-2);
    Tensor scores = multiply(queries, keys.slice(-2, 0, seen).transpose(-1, -2));
    if (mask) launch(Map<fn::Add>{{}, {scores, mask.slice(-2, first, count).slice(-1, 0, seen)}, scores});
    const Tensor rows = as_rows(scores).value();
    launch(Softmax{rows, rows, scale, {causal ? count : 0, first}});
    return scores;
  }

  Variable plain_attention(const Variable& query, const Variable& key, const Variable& value) const {
    Variable scores = matmul(query, transpose(key, -1, -2));
    if (mask) scores = scores + mask;
    if (causal) {
      const Tensor ahead =
          less(unsqueeze(arange(query.size(-2), query.device()), 1), arange(key.size(-2), query.device()));
      scores = where(ahead, scalar_like(scores, -INFINITY), scores);
    }
    return matmul(cast(softmax(scores * scale), value.dtype()), value);
  }
};

// The mask is added before the scale is applied, so it is divided by it here.
Tensor additive_mask(const Tensor& mask, double scale, const Variable& query, const Variable& key) {
  if (!mask) return {};
  const Shape scores = query.shape().with(-1, key.size(-2));
  require(broadcast_shapes("attention", mask.shape(), scores) == scores,
          "attention: the mask {} does not fit the scores {}", mask.shape(), scores);
  const Tensor own = mask.to(query.device());
  const Variable terms = is_floating(own.dtype()) ? widened(own) / scale
                                                  : where(own, scalar_like(query, 0), scalar_like(query, -INFINITY));
  return terms.value().broadcast_to(scores);
}

// Stores, or adds, `part` in the rows of `whole` from `first` on. `whole` is made, of `length` rows, when first needed.
void add_rows(Tensor& whole, int64_t length, int64_t first, const Tensor& part) {
  if (!whole && part.size(-2) == length) {
    whole = part;
    return;
  }
  if (!whole) whole = Tensor::zeros(part.shape().with(-2, length), part.dtype(), part.device());
  const Tensor rows = whole.slice(-2, first, part.size(-2));
  launch(Map<fn::Add>{{}, {rows, part}, rows});
}

// `kept` holds the probabilities if all the queries were taken at once.
void attention_derivative(Backward& back, const ScoreRules& rules, const std::array<Tensor, 3>& inputs,
                          const Tensor& kept) {
  const auto& [query, key, value] = inputs;
  const Tensor gradient = back.gradient().value().contiguous();
  std::array<Tensor, 3> results;
  for (int64_t first = 0; first < query.size(-2); first += queries_at_a_time) {
    const int64_t count = std::min(queries_at_a_time, query.size(-2) - first);
    const Tensor queries = query.slice(-2, first, count);
    const Tensor own_gradient = gradient.slice(-2, first, count);
    const Tensor probabilities = kept ? kept : rules.probabilities(queries, first, key);
    const int64_t seen = probabilities.size(-1);
    const Tensor score_gradient = multiply(own_gradient, value.slice(-2, 0, seen).transpose(-1, -2));
    const Tensor rows = as_rows(score_gradient).value();
    launch(SoftmaxGradient{as_rows(probabilities).value(), rows, rows, rules.scale});
    add_rows(results[0], query.size(-2), first, multiply(score_gradient, key.slice(-2, 0, seen)));
    add_rows(results[1], key.size(-2), 0, multiply(score_gradient.transpose(-1, -2), queries));
    add_rows(results[2], key.size(-2), 0, multiply(probabilities.transpose(-1, -2), own_gradient));
  }
  for (int input = 0; input < 3; ++input) back.add(input, results[input]);
}

Variable packed(const Variable& x) {
  return record("contiguous", x.value().contiguous(), {x}, [](Backward& back) { back.add(0, back.gradient()); });
}

}  // namespace

Variable attention(const Variable& query, const Variable& key, const Variable& value, const AttentionOptions& options) {
  require(query.rank() >= 2 && key.rank() == query.rank() && value.rank() == query.rank() &&
              key.shape().with(-2, 0) == query.shape().with(-2, 0) &&
              value.shape().with(-1, 0) == key.shape().with(-1, 0),
          "attention: the query {}, key {} and value {} do not fit", query.shape(), key.shape(), value.shape());
  const double scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.size(-1), 1))));
  require(scale > 0, "attention: the scale must be positive, not {}", scale);
  const Variable q = packed(autocast(query));
  const Variable k = packed(autocast(key));
  const Variable v = packed(autocast(value));
  require_alike("attention", {q, k, v});
  const ScoreRules rules{additive_mask(options.mask, scale, q, k), options.causal, scale};
  if (q.value().numel() == 0 || v.value().numel() == 0) return rules.plain_attention(q, k, v);

  Tensor result;
  Tensor probabilities;
  for (int64_t first = 0; first < q.size(-2); first += queries_at_a_time) {
    const Tensor queries = q.value().slice(-2, first, std::min(queries_at_a_time, q.size(-2) - first));
    probabilities = rules.probabilities(queries, first, k.value());
    add_rows(result, q.size(-2), first, multiply(probabilities, v.value().slice(-2, 0, probabilities.size(-1))));
  }
  const Tensor kept = q.size(-2) <= queries_at_a_time ? probabilities : Tensor{};
  return record(
      "attention", result, {q, k, v}, [rules, kept, saved = std::array{Saved(q), Saved(k), Saved(v)}](Backward& back) {
        const std::vector inputs{back.use(saved[0]), back.use(saved[1]), back.use(saved[2])};
        if (!back.is_recorded())
          return attention_derivative(back, rules, {inputs[0].value(), inputs[1].value(), inputs[2].value()}, kept);
        add_gradients_of_twin(back, inputs, [&](const auto& in) { return rules.plain_attention(in[0], in[1], in[2]); });
      });
}

}  // namespace paddle_dp
