#include "imperative/ops/attention_tiles.h"

#include "imperative/ops/products.h"
#include "imperative/ops/support.h"
#include "runtime/kernels/softmax.h"

namespace paddle_dp {
namespace {

// Few enough to keep the scores small, and enough for matrix products at full speed.
constexpr int64_t queries_at_a_time = 128;

// Some queries of some heads of one sequence, with all the keys that they see. The query heads that share a key head
// are stacked as the rows of one matrix, so that the keys are neither copied nor read twice.
struct Tile {
  int64_t first_sample, samples, first_key_head, key_heads, group;
  int64_t first_query, queries, first_key, keys;
  CausalRows causal;
  bool has_all_queries;  // Of its sequence.

  // Its part of [batch, heads, queries, ...].
  Tensor query_part(const Tensor& whole) const {
    return whole.slice(0, first_sample, samples)
        .slice(1, first_key_head * group, key_heads * group)
        .slice(2, first_query, queries);
  }
  Tensor key_part(const Tensor& whole) const {
    return whole.slice(0, first_sample, samples).slice(1, first_key_head, key_heads).slice(2, first_key, keys);
  }
  Tensor stacked(const Tensor& by_head) const {
    return by_head.reshape({samples, key_heads, group * queries, by_head.size(-1)});
  }
  Tensor by_head(const Tensor& stacked) const {
    return stacked.reshape({samples, key_heads * group, queries, stacked.size(-1)});
  }
};

std::vector<Tile> tiles_of(const AttentionRules& rules, const AttentionInputs& inputs) {
  const int64_t batch = inputs[0].size(0);
  const int64_t key_heads = inputs[1].size(1);
  const int64_t group = inputs[0].size(1) / key_heads;
  std::vector<Tile> tiles;
  for (const AttendedSequence& sequence : rules.sequences) {
    if (sequence.queries == 0 || sequence.keys == 0) continue;
    const int64_t rows = sequence.queries <= queries_at_a_time
                             ? sequence.queries
                             : std::max(queries_at_a_time / group, queries_at_a_time / 4);
    const int64_t matrices = std::max<int64_t>(rules.most_scores_in_a_tile / (group * rows * sequence.keys), 1);
    const int64_t heads = std::min(matrices, key_heads);
    const int64_t samples = std::max<int64_t>(matrices / key_heads, 1);
    for (int64_t sample = 0; sample < batch; sample += samples) {
      for (int64_t head = 0; head < key_heads; head += heads) {
        for (int64_t row = 0; row < sequence.queries; row += rows) {
          const int64_t queries = std::min(rows, sequence.queries - row);
          const CausalRows causal{rules.causal ? queries : 0, rules.last_key_of_first_query(sequence) + row};
          const int64_t keys = causal.visible(queries - 1, sequence.keys);
          // Keys before every query's window are left out, unless dropout numbers them from the first.
          const int64_t passed =
              rules.window && !rules.dropout ? std::clamp<int64_t>(causal.first - *rules.window + 1, 0, keys - 1) : 0;
          tiles.push_back({sample,
                           std::min(samples, batch - sample),
                           head,
                           std::min(heads, key_heads - head),
                           group,
                           sequence.first_query + row,
                           queries,
                           sequence.first_key + passed,
                           keys - passed,
                           {causal.period, causal.first - passed},
                           queries == sequence.queries});
        }
      }
    }
  }
  return tiles;
}

// In the summing type, with the heads of a group stacked.
Tensor probabilities_of(const AttentionRules& rules, const Tile& tile, const Tensor& queries, const Tensor& keys) {
  Tensor scores = multiply(queries, keys.transpose(-1, -2), summing_type(queries.dtype()));

  if (rules.mask) {
    const Tensor by_head = tile.by_head(scores);
    const Tensor terms = tile.query_part(rules.mask).slice(3, tile.first_key, tile.keys);
    launch(Map<fn::MaskScore>{{rules.scale}, {by_head, terms}, by_head});
  }
  if (rules.window && tile.causal.first + tile.queries > *rules.window) {
    const Tensor is_seen =
        triu(Tensor::ones({tile.queries, tile.keys}, uint8, scores.device()), tile.causal.first - *rules.window + 1);
    const Tensor terms = where(is_seen, scalar_like(scores, 0), -INFINITY).value();
    const Tensor by_head = tile.by_head(scores);
    launch(Map<fn::MaskScore>{{1}, {by_head, terms.broadcast_to(by_head.shape())}, by_head});
  }
  const Tensor rows = scores.reshape({-1, tile.keys});
  launch(Softmax{rows, rows, rules.mask ? 1 : rules.scale, tile.causal});
  return scores;
}

// Undefined without dropout.
Tensor dropout_factors(const AttentionRules& rules, const Tile& tile, const Tensor& probabilities) {
  if (!rules.dropout) return {};
  return rules.dropout->mask(tile.query_part(rules.dropout_ids), tile.keys, probabilities.dtype())
      .reshape(probabilities.shape());
}

// Writes a x b into `place`, which has as many elements.
void store_product(const Tensor& place, const Tensor& a, const Tensor& b) {
  if (place.is_contiguous()) return multiply_into(place.reshape(a.shape().with(-1, b.size(-1))), a, b);
  place.copy_from(multiply(a, b, place.dtype()).reshape(place.shape()));
}

void add_product(const Tensor& place, const Tensor& a, const Tensor& b) {
  launch(Map<fn::Add>{{}, {place, multiply(a, b, place.dtype())}, place});
}

// Room for the tiles to write `covered` rows into. Any others are zero.
Tensor room_for_tiles(const Shape& shape, DType dtype, Device device, int64_t covered) {
  return covered == shape.with(-1, 1).numel() ? Tensor::empty(shape, dtype, device)
                                              : Tensor::zeros(shape, dtype, device);
}

int64_t queries_in(const std::vector<Tile>& tiles) {
  int64_t count = 0;
  for (const Tile& tile : tiles) count += tile.samples * tile.key_heads * tile.group * tile.queries;
  return count;
}

}  // namespace

Tensor attend_in_tiles(const AttentionRules& rules, const AttentionInputs& inputs, std::vector<Tensor>& kept) {
  const auto& [query, key, value] = inputs;
  const std::vector<Tile> tiles = tiles_of(rules, inputs);
  const bool keeps = !NoGrad::is_active() && std::ranges::all_of(tiles, &Tile::has_all_queries);
  Tensor result =
      room_for_tiles(query.shape().with(-1, value.size(-1)), query.dtype(), query.device(), queries_in(tiles));
  for (const Tile& tile : tiles) {
    const Tensor probabilities =
        probabilities_of(rules, tile, tile.stacked(tile.query_part(query)), tile.key_part(key));
    const Tensor factors = dropout_factors(rules, tile, probabilities);
    store_product(tile.query_part(result), (factors ? probabilities * factors : probabilities).to(value.dtype()),
                  tile.key_part(value));
    if (keeps) kept.push_back(probabilities);
  }
  return result;
}

AttentionInputs attention_gradients(const AttentionRules& rules, const AttentionInputs& inputs,
                                    const std::vector<Tensor>& kept, const Tensor& gradient) {
  const auto& [query, key, value] = inputs;
  const std::vector<Tile> tiles = tiles_of(rules, inputs);
  const DType dtype = query.dtype();
  const bool adds_up = !std::ranges::all_of(tiles, &Tile::has_all_queries);
  int64_t keys_written = 0;
  for (const Tile& tile : tiles) keys_written += adds_up ? 0 : tile.samples * tile.key_heads * tile.keys;
  const auto room_for_keys = [&](const Tensor& like) {
    return room_for_tiles(like.shape(), adds_up ? summing_type(dtype) : dtype, like.device(), keys_written);
  };
  AttentionInputs results{room_for_tiles(query.shape(), dtype, query.device(), queries_in(tiles)), room_for_keys(key),
                          room_for_keys(value)};
  const auto give_to_keys = adds_up ? add_product : store_product;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Tile& tile = tiles[i];
    const Tensor queries = tile.stacked(tile.query_part(query));
    const Tensor own_gradient = tile.stacked(tile.query_part(gradient));
    const Tensor probabilities = kept.empty() ? probabilities_of(rules, tile, queries, tile.key_part(key)) : kept[i];
    const Tensor factors = dropout_factors(rules, tile, probabilities);
    give_to_keys(tile.key_part(results[2]),
                 (factors ? probabilities * factors : probabilities).to(dtype).transpose(-1, -2), own_gradient);

    const Tensor wide = multiply(own_gradient, tile.key_part(value).transpose(-1, -2), probabilities.dtype());
    if (factors) launch(Map<fn::Multiply>{{}, {wide, factors}, wide});
    const Tensor rows = wide.reshape({-1, tile.keys});
    launch(SoftmaxGradient{probabilities.reshape(rows.shape()), rows, rows, rules.scale});
    const Tensor score_gradient = wide.to(dtype);
    store_product(tile.query_part(results[0]), score_gradient, tile.key_part(key));
    give_to_keys(tile.key_part(results[1]), score_gradient.transpose(-1, -2), queries);
  }
  return results;
}

}  // namespace paddle_dp
