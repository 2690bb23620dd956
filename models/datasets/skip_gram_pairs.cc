#include <cmath>
#include <numeric>

#include <paddle_dp/programs/datasets/skip_gram_pairs.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

std::vector<double> noise_weights(const Corpus& corpus) {
  std::vector<double> weights(corpus.counts.size());
  std::ranges::transform(corpus.counts, weights.begin(), [](int64_t count) { return std::pow(count, 0.75); });
  return weights;
}

// A window of random width reaches the nearest neighbour most often.
std::vector<double> distance_weights(int64_t window) {
  std::vector<double> weights(window);
  std::iota(weights.rbegin(), weights.rend(), 1);
  return weights;
}

}  // namespace

AliasTable::AliasTable(const std::vector<double>& weights) : columns_(weights.size()) {
  const double mean = std::accumulate(weights.begin(), weights.end(), 0.0) / static_cast<double>(weights.size());
  std::vector<double> left = weights;
  std::vector<int32_t> light;
  std::vector<int32_t> heavy;
  for (int32_t i = 0; i < std::ssize(weights); ++i) {
    columns_[i] = {1, i};
    (weights[i] < mean ? light : heavy).push_back(i);
  }
  while (!light.empty() && !heavy.empty()) {
    const int32_t filled = light.back();
    const int32_t giver = heavy.back();
    light.pop_back();
    columns_[filled] = {static_cast<float>(left[filled] / mean), giver};
    left[giver] -= mean - left[filled];
    if (left[giver] >= mean) continue;
    heavy.pop_back();
    light.push_back(giver);
  }
}

int64_t AliasTable::draw(Generator& rng) const {
  const double place = rng.uniform() * static_cast<double>(columns_.size());
  const auto column = static_cast<int64_t>(place);
  return place - static_cast<double>(column) < columns_[column].own_share ? column : columns_[column].alias;
}

SkipGramPairs::SkipGramPairs(std::vector<int32_t> tokens, const Corpus& corpus, const SkipGramOptions& options)
    : tokens_(std::move(tokens)),
      options_(options),
      noise_(noise_weights(corpus)),
      distances_(distance_weights(options.window)) {}

SkipGramPairs::Split SkipGramPairs::split(const Corpus& corpus, const SkipGramOptions& options, Generator rng) {
  const double common = options.subsampling * static_cast<double>(corpus.tokens.size());
  std::vector<int32_t> kept;
  for (const int32_t token : corpus.tokens) {
    if (common == 0 || rng.uniform() < std::sqrt(common / static_cast<double>(corpus.counts[token])))
      kept.push_back(token);
  }
  require(options.window < std::ssize(kept) / 2,
          "the text has {} words after subsampling, too few for a window of {}; use more text, or --subsampling 0",
          kept.size(), options.window);
  const auto boundary = kept.end() - std::max(std::ssize(kept) / 100, options.window + 1);
  return {{{kept.begin(), boundary}, corpus, options}, {{boundary, kept.end()}, corpus, options}};
}

NamedTensors SkipGramPairs::load(const LoadRequest& request) const {
  const int64_t length = std::ssize(tokens_);
  const Tensor centres = Tensor::empty({std::ssize(request.ids)}, int64);
  const Tensor contexts = Tensor::empty({std::ssize(request.ids), 1 + options_.negatives}, int64);
  auto* centre = centres.data<int64_t>();
  auto* context = contexts.data<int64_t>();
  for (const int64_t id : request.ids) {
    Generator rng = request.rng.fork(id);
    const int64_t place = options_.shuffle ? rng.below(length) : id / (options_.window + 1);
    const int64_t offset = (distances_.draw(rng) + 1) * (rng.bits() % 2 == 0 ? 1 : -1);
    *centre++ = tokens_[place];
    *context++ = tokens_[(place + offset + length) % length];  // The text's ends are joined.
    for (int64_t i = 0; i < options_.negatives; ++i) *context++ = noise_.draw(rng);
  }
  return {{"centres", centres}, {"contexts", contexts}};
}

}  // namespace paddle_dp::models
