#pragma once

#include <paddle_dp/nn.h>
#include <paddle_dp/programs/ctr/model_card.h>

namespace paddle_dp::models {

/// Wide & Deep, DeepFM, DLRM or DCN-v2. It has its tables if they are hashed. A keyed table is the caller's, who gives
/// the network its rows.
class ClickNetwork : public nn::Module {
 public:
  /// The name of a keyed table's module, beside this one's parts.
  static constexpr const char* keyed_table = "table";

  ClickNetwork(const ModelCard& card, Generator rng);

  /// The logit of a click for each sample of an `Encoding`'s batch, with hashed tables.
  Variable operator()(const Batch& batch) const;
  /// The same with a keyed table: `pooled` and, if the card uses it, `cvm` have a row for each bag.
  Variable operator()(const Batch& batch, const Variable& pooled, const Tensor& cvm) const;

  /// The hashed tables as one, whose rows are like a keyed table's.
  Tensor hashed_rows() const;

 private:
  // `vectors` is [samples, fields, width], and `weights` is [samples, fields] or undefined.
  Variable logits(const Batch& batch, const Variable& vectors, const Variable& weights, const Tensor& cvm) const;
  Variable dot_interactions(const Variable& vectors, const Variable& numbers) const;

  std::string architecture_;
  int64_t fields_, width_;
  std::optional<nn::EmbeddingBag> wide_, deep_;
  std::optional<nn::Sequential> bottom_;
  std::vector<nn::Linear> cross_;
  nn::Sequential mlp_;
};

}  // namespace paddle_dp::models
