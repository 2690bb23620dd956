#include "imperative/ops/attention_export.h"
#include "imperative/ops/attention_fused.h"
#include "imperative/ops/attention_tiles.h"
#include "imperative/ops/row_ops.h"

namespace paddle_dp {
namespace {

// [batch, heads, rows, columns], where all the axes before the heads are the batch.
Shape with_four_axes(Shape shape) {
  while (shape.rank() < 4) shape.insert(0, 1);
  const int heads = shape.rank() - 3;
  return {count_in_axes(shape, 0, heads), shape[heads], shape[heads + 1], shape[heads + 2]};
}

std::vector<int64_t> starts_of_sequences(const Tensor& offsets, const Variable& x) {
  if (!offsets) return {0, x.size(-2)};
  std::vector<int64_t> starts = as_indices("attention", offsets, cpu).to_vector<int64_t>();
  require(offsets.rank() == 1 && !starts.empty() && starts.front() == 0 && starts.back() == x.size(-2) &&
              std::ranges::is_sorted(starts),
          "attention: the offsets {} must ascend from 0 to the length of {}", offsets, x.shape());
  return starts;
}

std::vector<AttendedSequence> sequences_of(const Variable& query, const Variable& key,
                                           const AttentionOptions& options) {
  const std::vector<int64_t> queries = starts_of_sequences(options.offsets, query);
  const std::vector<int64_t> keys =
      starts_of_sequences(options.key_offsets ? options.key_offsets : options.offsets, key);
  require(queries.size() == keys.size(), "attention: the query {} has {} sequences, and the key {} has {}",
          query.shape(), queries.size() - 1, key.shape(), keys.size() - 1);
  require(options.causal || !options.cached, "attention: cached says how to align a causal mask, so it needs causal");
  std::vector<AttendedSequence> sequences;
  for (size_t i = 0; i + 1 < queries.size(); ++i) {
    sequences.push_back({queries[i], queries[i + 1] - queries[i], keys[i], keys[i + 1] - keys[i]});
    require(!options.cached || sequences.back().queries <= sequences.back().keys,
            "attention: with a cache, each sequence needs a key for each query, but the query is {} and the key {}",
            query.shape(), key.shape());
  }
  return sequences;
}

// The mask as terms for the scores. It has four axes, which are not broadcast unless several make up the batch.
Tensor additive_mask(const Tensor& mask, const Variable& query, const Variable& key) {
  const Shape scores = query.shape().with(-1, key.size(-2));
  require(broadcast_shapes("attention", mask.shape(), scores) == scores,
          "attention: the mask {} does not fit the scores {}", mask.shape(), scores);
  Shape shape = mask.shape();
  while (shape.rank() < scores.rank()) shape.insert(0, 1);
  for (int axis = 0; scores.rank() > 4 && axis < scores.rank() - 3; ++axis) shape[axis] = scores[axis];
  const Tensor own = mask.to(query.device()).broadcast_to(shape).reshape(with_four_axes(shape));
  const DType wide = summing_type(query.dtype());
  // Backward reads the terms again, and the caller may reuse its mask meanwhile.
  if (is_floating(own.dtype())) return own.dtype() == wide ? own.clone() : own.to(wide);
  // Negative integers are an additive mask by mistake, and would hide the opposite keys. The lookup checks on a card.
  require(!mask.device().is_cpu() || sum(less(mask, 0)).item() == 0,
          "attention: the mask {} holds negative integers. Give 0 for hidden keys and 1 for the others, or a floating "
          "mask to add",
          mask);
  const Tensor terms = Tensor::from<double>({-INFINITY, 0}).to(wide).to(query.device());
  return take_rows("attention", mask, terms, minimum(own, 1).value()).value();
}

// [batch, key heads, keys, 1], or less if that broadcasts: whether any query sees the key.
Tensor is_ever_seen(const Tensor& terms, int64_t key_heads) {
  const int64_t heads = std::min(terms.size(1), key_heads);
  const Tensor by_key_head =
      terms.reshape({terms.size(0), heads, terms.size(1) / heads * terms.size(2), terms.size(3)});
  return not_equal(unsqueeze(max(by_key_head, 2), -1), -INFINITY);
}

// An id for each head and query, from its sample's id and its place in that sample.
Tensor ids_for_dropout(const nn::DropoutDraw& draw, const Variable& query, const AttentionRules& rules) {
  const int64_t matrices = count_in_axes(query.shape(), 0, query.rank() - 2);
  const std::vector<int64_t> samples = draw.sample_ids ? draw.sample_ids.to_vector<int64_t>() : std::vector<int64_t>{0};
  const int64_t entries = rules.is_packed ? std::ssize(rules.sequences) : (query.rank() > 2 ? query.size(0) : 1);
  require(!draw.sample_ids || entries == std::ssize(samples) * draw.entries_of_a_sample,
          "attention: the query {} has {} sequences, which are not this part's {} samples with {} each; give the "
          "Dropout a SampleLayout that says so",
          query.shape(), entries, samples.size(), draw.entries_of_a_sample);
  // Each matrix of each sequence is a unit, and a sample has a run of them.
  const int64_t units = matrices * std::ssize(rules.sequences) / std::ssize(samples);
  const Tensor ids = Tensor::empty({matrices, query.size(-2)}, int64);
  for (int64_t unit = 0; unit < units * std::ssize(samples); ++unit) {
    const AttendedSequence& sequence = rules.sequences[unit / matrices];
    const uint64_t first = Generator(samples[unit / units]).fork(unit % units).bits();
    int64_t* row = ids.data<int64_t>() + unit % matrices * query.size(-2) + sequence.first_query;
    for (int64_t i = 0; i < sequence.queries; ++i) row[i] = static_cast<int64_t>(first + i);
  }
  const Shape shape = with_four_axes(query.shape());
  return ids.reshape({shape[0], shape[1], shape[2]}).to(query.device());
}

Variable plain_attention(const AttentionRules& rules, const std::vector<Variable>& inputs) {
  const Autocast wide(std::nullopt);
  const int64_t group = inputs[0].size(1) / std::max<int64_t>(inputs[1].size(1), 1);
  const Device device = inputs[0].device();
  std::vector<Variable> results;
  for (AttendedSequence sequence : rules.sequences) {
    if (rules.causal && !rules.cached) sequence.keys = std::min(sequence.keys, sequence.queries);
    const auto queries_of = [&](const Variable& whole) {
      return slice(whole, 2, sequence.first_query, sequence.queries);
    };
    const auto keys_of = [&](const Variable& whole) {
      return repeat_interleave(widened(slice(whole, 2, sequence.first_key, sequence.keys)), group, 1);
    };
    Variable scores = matmul(widened(queries_of(inputs[0])), transpose(keys_of(inputs[1]), 2, 3)) * rules.scale;
    if (rules.mask) {
      const Variable terms = slice(queries_of(rules.mask), 3, sequence.first_key, sequence.keys);
      scores = where(equal(terms, -INFINITY), terms, scores + terms);
    }
    if (rules.causal) {
      const Tensor seen =
          tril(Tensor::ones({sequence.queries, sequence.keys}, uint8, device), rules.last_key_of_first_query(sequence))
              .value();
      scores = where(rules.window ? triu(seen, rules.last_key_of_first_query(sequence) - *rules.window + 1) : seen,
                     scores, -INFINITY);
    }
    Variable probabilities = softmax(scores);
    if (rules.dropout)
      probabilities *= rules.dropout->mask(queries_of(rules.dropout_ids).value(), sequence.keys, scores.dtype())
                           .reshape(scores.shape());
    results.push_back(matmul(probabilities, keys_of(inputs[2])));
  }
  return cast(concat(results, 2), inputs[0].dtype());
}

AttentionInputs values_of(const std::vector<Variable>& inputs) {
  return {inputs[0].value(), inputs[1].value(), inputs[2].value()};
}

AttentionInputs contiguous_values_of(const std::vector<Variable>& inputs) {
  return {inputs[0].value().contiguous(), inputs[1].value().contiguous(), inputs[2].value().contiguous()};
}

// `gradients_of(rules, inputs, back)` gives the first derivatives. Higher ones come from the plain twin.
template <class Gradients>
Variable record_attention(const AttentionRules& rules, const Tensor& result, const std::vector<Variable>& qkv,
                          const Gradients& gradients_of) {
  return record("attention", result, {qkv[0], qkv[1], qkv[2]},
                [rules, gradients_of, saved = std::array{Saved(qkv[0]), Saved(qkv[1]), Saved(qkv[2])}](Backward& back) {
                  const std::vector inputs{back.use(saved[0]), back.use(saved[1]), back.use(saved[2])};
                  if (back.is_recorded())
                    return add_gradients_of_twin(back, inputs,
                                                 [&](const auto& in) { return plain_attention(rules, in); });
                  const AttentionInputs gradients = gradients_of(rules, inputs, back);
                  for (int input = 0; input < 3; ++input) back.add(input, gradients[input]);
                });
}

Variable fast_attention(const AttentionRules& rules, const std::vector<Variable>& given) {
  using Inputs = std::vector<Variable>;
  if (const std::optional<Attention> op = attend_fused(rules, values_of(given))) {
    return record_attention(
        rules, op->output, given,
        [op = *op, result = Saved(op->output)](const AttentionRules& own, const Inputs& inputs, Backward& back) {
          back.use_result(result);  // Throws if it has been overwritten.
          const Tensor gradient = back.gradient().value();
          const std::optional<AttentionInputs> fused = fused_attention_gradients(op, gradient);
          return fused ? *fused : attention_gradients(own, contiguous_values_of(inputs), {}, gradient.contiguous());
        });
  }
  const Inputs copies{packed(given[0]), packed(given[1]), packed(given[2])};
  std::vector<Tensor> kept;
  const Tensor result = attend_in_tiles(rules, values_of(copies), kept);
  return record_attention(
      rules, result, copies, [kept](const AttentionRules& own, const Inputs& inputs, Backward& back) {
        return attention_gradients(own, values_of(inputs), kept, back.gradient().value().contiguous());
      });
}

void require_attention_fits(const Variable& query, const Variable& key, const Variable& value) {
  const auto batch_and_width = [](const Variable& x) { return x.shape().with(-2, 0).with(x.rank() > 2 ? -3 : -2, 0); };
  const auto heads = [](const Variable& x) { return with_four_axes(x.shape())[1]; };
  require(query.rank() >= 2 && key.rank() == query.rank() && value.rank() == query.rank() &&
              batch_and_width(key) == batch_and_width(query) &&
              (heads(key) == heads(query) || (heads(key) > 0 && heads(query) % heads(key) == 0)) &&
              value.shape().with(-1, 0) == key.shape().with(-1, 0),
          "attention: the query {}, key {} and value {} do not fit", query.shape(), key.shape(), value.shape());
}

Variable attention_with_past(const Variable& query, const Variable& key, const Variable& value,
                             AttentionOptions options) {
  require(!options.offsets, "attention: packed sequences cannot have past keys");
  KeyValues& past = *std::exchange(options.past, nullptr);
  past = past.keys ? KeyValues{concat({past.keys, key}, -2), concat({past.values, value}, -2)} : KeyValues{key, value};
  options.cached = options.causal;
  return attention(query, past.keys, past.values, options);
}

}  // namespace

Variable attention(const Variable& query, const Variable& key, const Variable& value, const AttentionOptions& options) {
  require_attention_fits(query, key, value);
  if (options.past != nullptr) return attention_with_past(query, key, value, options);
  if (onnx::is_exporting()) return export_attention(query, key, value, options);
  AttentionRules rules{sequences_of(query, key, options), options.causal, options.cached,
                       static_cast<bool>(options.offsets)};
  if (rules.sequences.empty()) rules.sequences.push_back({});
  require(!options.window || (options.causal && *options.window > 0),
          "attention: a window must be positive, and needs causal");
  rules.window = options.window;
  rules.scale = options.scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(query.size(-1), 1))));
  require(rules.scale > 0, "attention: the scale must be positive, not {}", rules.scale);
  // On the CPU, a tile's scores stay in the threads' caches from one pass to the next. A card needs few, large
  // launches.
  rules.most_scores_in_a_tile = query.device().is_cpu() ? int64_t{cpu_threads()} << 16 : int64_t{1} << 26;
  const auto prepare = [](const Variable& x) {
    return x.rank() == 4 ? autocast(x) : reshape(packed(autocast(x)), with_four_axes(x.shape()));
  };
  const Variable q = prepare(query);
  Variable k = prepare(key);
  Variable v = prepare(value);
  require_alike("attention", {q, k, v});
  const bool is_empty = q.value().numel() == 0 || v.value().numel() == 0;
  if (options.mask) {
    const Tensor terms = additive_mask(options.mask, query, key);
    rules.mask = terms.broadcast_to(q.shape().with(-1, k.size(2)));

    // A probability of 0 does not hide a NaN, as the unused end of a cache may hold.
    if (const Tensor is_seen = is_empty ? Tensor{} : is_ever_seen(terms, k.size(1)))
      k = where(is_seen, k, 0), v = where(is_seen, v, 0);
  }
  if (options.dropout) rules.dropout = nn::DropoutDraw::next(*options.dropout);
  if (is_empty) rules.dropout.reset();
  if (rules.dropout) rules.dropout_ids = ids_for_dropout(*rules.dropout, query, rules);
  const Variable result = is_empty ? plain_attention(rules, {q, k, v}) : fast_attention(rules, {q, k, v});
  return query.rank() == 4 ? result : reshape(result, query.shape().with(-1, value.size(-1)));
}

}  // namespace paddle_dp
