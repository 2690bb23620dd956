#pragma once

#include <paddle_dp/data.h>
#include <paddle_dp/programs/datasets/corpus.h>

namespace paddle_dp::models {

struct SkipGramOptions {
  int64_t window = 5;
  int64_t negatives = 5;
  /// A word of frequency f is kept at the rate sqrt(subsampling / f); with 0, all are kept.
  double subsampling = 1e-4;
  /// Whether centres are drawn from anywhere, or taken in the text's order.
  bool shuffle = true;
};

/// Draws numbers in proportion to their weights, in constant time, by Walker's alias method.
class AliasTable {
 public:
  explicit AliasTable(const std::vector<double>& weights);
  int64_t draw(Generator& rng) const;

 private:
  struct Column {
    float own_share;
    int32_t alias;
  };
  std::vector<Column> columns_;
};

/// Pairs of a word and a neighbour, with noise words, as in Mikolov and others (2013). Each pair depends only on its
/// id and the epoch, so the loader need not shuffle. Batches have "centres"[n] and "contexts"[n, 1 + negatives], the
/// true neighbour first.
class SkipGramPairs : public Dataset {
 public:
  struct Split;
  /// Subsamples the text, and holds out its last hundredth.
  static Split split(const Corpus& corpus, const SkipGramOptions& options, Generator rng);

  /// As many pairs as the windows hold on average.
  int64_t size() const override { return std::ssize(tokens_) * (options_.window + 1); }
  NamedTensors load(const LoadRequest& request) const override;

 private:
  SkipGramPairs(std::vector<int32_t> tokens, const Corpus& corpus, const SkipGramOptions& options);

  std::vector<int32_t> tokens_;
  SkipGramOptions options_;
  AliasTable noise_, distances_;
};

struct SkipGramPairs::Split {
  SkipGramPairs training, held_out;
};

}  // namespace paddle_dp::models
