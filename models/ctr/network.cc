#include <paddle_dp/ops.h>
#include <paddle_dp/programs/ctr/network.h>

namespace paddle_dp::models {
namespace {

nn::Sequential relu_layers(int64_t inputs, const std::vector<int64_t>& sizes, Generator& rng) {
  nn::Sequential layers;
  for (const int64_t outputs : sizes)
    layers.append(nn::Linear{std::exchange(inputs, outputs), outputs, rng, {.activation = Activation::relu}});
  return layers;
}

// The sum of the dot products of all pairs of a sample's vectors, in linear time.
Variable pair_interactions(const Variable& vectors) {
  const Variable total = sum(vectors, {1});
  return 0.5 * (sum(total * total, {1}) - sum(vectors * vectors, {1, 2}));
}

}  // namespace

ClickNetwork::ClickNetwork(const ModelCard& card, Generator rng)
    : architecture_(card.architecture), fields_(card.schema.fields), width_(card.width) {
  const int64_t rows = card.encoding.table_rows;
  if (!card.is_keyed() && card.has_wide_part())
    wide_ = add_module("wide", nn::EmbeddingBag{rows, 1, BagPooling::sum, rng, {.deviation = 0}});
  if (!card.is_keyed())
    deep_ = add_module("deep", nn::EmbeddingBag{rows, width_, BagPooling::sum, rng, {.deviation = 0.01}});

  const int64_t numbers = card.schema.numbers + (card.uses_cvm ? 2 * fields_ : 0);
  int64_t inputs = fields_ * width_ + numbers;
  if (architecture_ == "dlrm") {
    constexpr int64_t bottom_hidden = 64;
    if (numbers > 0) bottom_ = add_module("bottom", relu_layers(numbers, {bottom_hidden, width_}, rng));
    const int64_t vectors = fields_ + (bottom_ ? 1 : 0);
    inputs = width_ + vectors * (vectors - 1) / 2;
  }
  for (int64_t i = 0; architecture_ == "dcn-v2" && i < card.cross_layers; ++i)
    cross_.push_back(add_module("cross" + std::to_string(i), nn::Linear{inputs, inputs, rng}));
  nn::Sequential layers = relu_layers(inputs, card.hidden, rng);
  layers.append(
      nn::Linear{card.hidden.empty() ? inputs : card.hidden.back(), std::ssize(card.encoding.tasks) + 1, rng});
  mlp_ = add_module("mlp", layers);
}

Variable ClickNetwork::operator()(const Batch& batch) const {
  const Tensor &ids = batch["ids"], &offsets = batch["offsets"];
  const Variable weights = wide_ ? reshape((*wide_)(ids, offsets), {batch.size(), fields_}) : Variable{};
  return logits(batch, reshape((*deep_)(ids, offsets), {batch.size(), fields_, width_}), weights, {});
}

Variable ClickNetwork::operator()(const Batch& batch, const Variable& pooled, const Tensor& cvm) const {
  const Variable rows = reshape(pooled, {batch.size(), fields_, pooled.size(1)});
  if (pooled.size(1) == width_) return logits(batch, rows, {}, cvm);
  return logits(batch, slice(rows, 2, 0, width_), squeeze(slice(rows, 2, width_, 1), 2), cvm);
}

Tensor ClickNetwork::hashed_rows() const {
  return wide_ ? concat({deep_->weight, wide_->weight}, 1).value() : deep_->weight.value();
}

// DLRM (Naumov and others, 2019): the numbers become one more vector, which the top layers get together with the dot
// product of each pair of vectors. Without numbers, they get the vectors' mean in its place.
Variable ClickNetwork::dot_interactions(const Variable& vectors, const Variable& numbers) const {
  const Variable dense = bottom_ ? (*bottom_)(numbers) : mean(vectors, {1});
  const Variable all = bottom_ ? concat({unsqueeze(dense, 1), vectors}, 1) : vectors;
  const int64_t count = all.size(1);
  std::vector<int64_t> pairs;
  for (int64_t i = 0; i < count; ++i) {
    for (int64_t j = 0; j < i; ++j) pairs.push_back(i * count + j);
  }
  const Variable dots = reshape(matmul(all, transpose(all, 1, 2)), {all.size(0), count * count});
  return concat({dense, index_select(dots, 1, Tensor::from(pairs))}, 1);
}

Variable ClickNetwork::logits(const Batch& batch, const Variable& vectors, const Variable& weights,
                              const Tensor& cvm) const {
  Variable numbers = batch["numbers"];
  // The logarithm of a count reaches 20, where the other inputs are near 1.
  constexpr double cvm_scale = 0.1;
  if (cvm) numbers = concat({numbers, cvm.reshape({batch.size(), 2 * fields_}) * cvm_scale}, 1);
  const Variable inputs =
      architecture_ == "dlrm" ? dot_interactions(vectors, numbers) : concat({flatten(vectors), numbers}, 1);
  // DCN-v2's stacked form (Wang and others, 2021).
  Variable crossed = inputs;
  for (const nn::Linear& layer : cross_) crossed = inputs * layer(crossed) + crossed;
  Variable outputs = mlp_(crossed);
  if (outputs.size(1) > 1) outputs = gather(outputs, 1, batch["tasks"].reshape({batch.size(), 1}));
  if (!weights) return squeeze(outputs, 1);
  const Variable total = sum(weights, {1}) + squeeze(outputs, 1);
  return architecture_ == "deepfm" ? total + pair_interactions(vectors) : total;
}

}  // namespace paddle_dp::models
