#pragma once

#include <optional>

#include <paddle_dp/module.h>
#include <paddle_dp/ops/embedding.h>
#include <paddle_dp/random.h>

/// @file
/// Tables of embeddings.

namespace paddle_dp::nn {

struct EmbeddingOptions {
  /// Whether the gradient is a `SelectedRows`, which costs in proportion to the rows used.
  bool sparse = true;
  /// An id that gives zeros and gets no gradient.
  std::optional<int64_t> padding_id;
  /// Of the initial, normal weights.
  double deviation = 1;
};

class Embedding : public Module {
 public:
  Embedding(int64_t height, int64_t width, Generator& rng, const EmbeddingOptions& options = {});
  Variable operator()(const Variable& ids) const;

  Variable weight;

 private:
  std::optional<int64_t> padding_id_;
};

/// Pools bags of ids of any length; see `embedding_bag`.
class EmbeddingBag : public Module {
 public:
  EmbeddingBag(int64_t height, int64_t width, BagPooling pooling, Generator& rng, const EmbeddingOptions& options = {});
  Variable operator()(const Tensor& ids, const Tensor& offsets) const {
    return embedding_bag(weight, ids, offsets, options_);
  }

  Variable weight;

 private:
  BagOptions options_;
};

}  // namespace paddle_dp::nn
