#pragma once

#include "runtime/kernels/attention.h"
#include "runtime/kernels/portable.h"

// The definition of the attention primitives as plain loops, for the CPU and for a card on which cuDNN has failed.
// They are slow, and ops use tiles of products instead. `Values` reads a tensor's elements as floats, and has `set`.
namespace paddle_dp {

/// One head of one token.
struct HeadAt {
  int64_t sample, head, token;
};

template <class Values>
struct StridedHeads {
  StridedHeads(const Tensor& x)
      : values(x),
        heads(x.size(1)),
        length(x.size(2)),
        width(x.size(3)),
        steps{x.strides()[0], x.strides()[1], x.strides()[2]} {}

  PADDLE_DP_PORTABLE HeadAt row(int64_t i) const { return {i / length / heads, i / length % heads, i % length}; }
  PADDLE_DP_PORTABLE int64_t offset(HeadAt at) const {
    return at.sample * steps.sample + at.head * steps.head + at.token * steps.token;
  }
  PADDLE_DP_PORTABLE float operator()(HeadAt at, int64_t i) const { return values[offset(at) + i]; }
  PADDLE_DP_PORTABLE void set(HeadAt at, int64_t i, float value) const { values.set(offset(at) + i, value); }
  PADDLE_DP_PORTABLE float dot(HeadAt at, const StridedHeads& other, HeadAt other_at) const {
    float sum = 0;
    for (int64_t i = 0; i < width; ++i) sum += (*this)(at, i) * other(other_at, i);
    return sum;
  }

  Values values;
  int64_t heads, length, width;
  HeadAt steps;
};

template <class Values>
struct AttentionLoops {
  struct Range {
    int64_t first, last;
  };

  explicit AttentionLoops(const Attention& op)
      : pattern(op.pattern),
        query_starts(op.packed.query_starts.data<int32_t>()),
        key_starts(op.packed.key_starts.data<int32_t>()),
        query(op.query),
        key(op.key),
        value(op.value),
        output(op.output),
        log_sums(op.log_sums.data<float>()),
        longest(op.log_sums.size(2)),
        rows(op.query.numel() / query.width) {}

  PADDLE_DP_PORTABLE static int64_t sequence_of(HeadAt at, const int32_t* starts) {
    int64_t sequence = at.sample;
    while (starts != nullptr && starts[sequence + 1] <= at.token) ++sequence;
    return sequence;
  }
  PADDLE_DP_PORTABLE static Range tokens_of(int64_t sequence, const int32_t* starts, int64_t length) {
    return starts != nullptr ? Range{starts[sequence], starts[sequence + 1]} : Range{0, length};
  }
  PADDLE_DP_PORTABLE Range keys_seen_by(HeadAt q) const {
    const Range all = tokens_of(sequence_of(q, query_starts), key_starts, key.length);
    if (!pattern.causal) return all;
    return {pattern.window > 0 ? math::max(all.first, q.token + 1 - pattern.window) : all.first, q.token + 1};
  }
  PADDLE_DP_PORTABLE Range queries_that_see(HeadAt k) const {
    const Range all = tokens_of(sequence_of(k, key_starts), query_starts, query.length);
    if (!pattern.causal) return all;
    return {k.token, pattern.window > 0 ? math::min(all.last, k.token + pattern.window) : all.last};
  }
  PADDLE_DP_PORTABLE int64_t group() const { return query.heads / key.heads; }
  PADDLE_DP_PORTABLE HeadAt key_for(HeadAt q, int64_t token) const { return {q.sample, q.head / group(), token}; }
  PADDLE_DP_PORTABLE float score(HeadAt q, HeadAt k) const { return pattern.scale * query.dot(q, key, k); }
  PADDLE_DP_PORTABLE float& log_sum(HeadAt q) const {
    const int64_t sequence = sequence_of(q, query_starts);
    return log_sums[(sequence * query.heads + q.head) * longest + q.token - tokens_of(sequence, query_starts, 0).first];
  }
  PADDLE_DP_PORTABLE float probability(HeadAt q, HeadAt k) const { return math::exp(score(q, k) - log_sum(q)); }

  /// Computes one row of the output.
  PADDLE_DP_PORTABLE void operator()(int64_t row) const {
    const HeadAt q = query.row(row);
    const Range keys = keys_seen_by(q);
    float largest = -INFINITY;
    float denominator = 0;
    for (int64_t k = keys.first; k < keys.last; ++k) largest = math::max(largest, score(q, key_for(q, k)));
    for (int64_t k = keys.first; k < keys.last; ++k) denominator += math::exp(score(q, key_for(q, k)) - largest);
    log_sum(q) = largest + ::logf(denominator);
    sum_rows(output, q, keys.last - keys.first, value, [&](int64_t term, HeadAt& k) {
      k = key_for(q, keys.first + term);
      return probability(q, k);
    });
  }

  /// Sets a row of `result` to a weighted sum of rows of `terms`. `weigh(i, at)` gives the weight and sets the row.
  template <class Weigh>
  PADDLE_DP_PORTABLE static void sum_rows(const StridedHeads<Values>& result, HeadAt at, int64_t count,
                                          const StridedHeads<Values>& terms, const Weigh& weigh) {
    constexpr int64_t columns_at_a_time = 64;
    for (int64_t first = 0; first < result.width; first += columns_at_a_time) {
      const int64_t columns = math::min<int64_t>(result.width - first, columns_at_a_time);
      float sums[columns_at_a_time]{};
      for (int64_t term = 0; term < count; ++term) {
        HeadAt from{};
        const float weight = weigh(term, from);
        for (int64_t i = 0; i < columns; ++i) sums[i] += weight * terms(from, first + i);
      }
      for (int64_t i = 0; i < columns; ++i) result.set(at, first + i, sums[i]);
    }
  }

  AttentionPattern pattern;
  const int32_t *query_starts, *key_starts;
  StridedHeads<Values> query, key, value, output;
  float* log_sums;
  int64_t longest, rows;
};

template <class Values>
struct AttentionGradientLoops {
  explicit AttentionGradientLoops(const AttentionGradient& op)
      : forward(op.forward),
        of_output(op.output_gradient),
        of_query(op.query_gradient),
        of_key(op.key_gradient),
        of_value(op.value_gradient),
        rows(forward.rows + op.key_gradient.numel() / of_key.width) {}

  PADDLE_DP_PORTABLE float of_product(HeadAt q, HeadAt k) const {
    return forward.pattern.scale * forward.probability(q, k) *
           (of_output.dot(q, forward.value, k) - of_output.dot(q, forward.output, q));
  }

  /// Computes one row of the query's gradient or, after those, one of both the key's and the value's.
  PADDLE_DP_PORTABLE void operator()(int64_t row) const {
    if (row < forward.rows) {
      const HeadAt q = of_query.row(row);
      const auto keys = forward.keys_seen_by(q);
      return forward.sum_rows(of_query, q, keys.last - keys.first, forward.key, [&](int64_t term, HeadAt& k) {
        k = forward.key_for(q, keys.first + term);
        return of_product(q, k);
      });
    }
    const HeadAt k = of_key.row(row - forward.rows);
    const auto queries = forward.queries_that_see(k);
    const int64_t group = forward.group();
    const int64_t count = (queries.last - queries.first) * group;
    const auto query_of = [&](int64_t term) {
      return HeadAt{k.sample, k.head * group + term % group, queries.first + term / group};
    };
    forward.sum_rows(of_key, k, count, forward.query,
                     [&](int64_t i, HeadAt& q) { return of_product(q = query_of(i), k); });
    forward.sum_rows(of_value, k, count, of_output,
                     [&](int64_t i, HeadAt& q) { return forward.probability(q = query_of(i), k); });
  }

  AttentionLoops<Values> forward;
  StridedHeads<Values> of_output, of_query, of_key, of_value;
  int64_t rows;
};

}  // namespace paddle_dp
