#include <paddle_dp/nn.h>

#include "imperative/ops/support.h"

namespace paddle_dp::nn {
namespace {

Tensor uniform_for_fan_in(Generator& rng, const Shape& shape, int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return rng.uniform(shape, -bound, bound);
}

Tensor initial_table(int64_t height, int64_t width, Generator& rng, const EmbeddingOptions& options) {
  const int64_t padding = options.padding_id.value_or(0);
  require(padding >= 0 && padding < height, "an embedding of {} rows has no row {}", height, padding);
  Tensor table =
      options.deviation == 0 ? Tensor::zeros({height, width}) : rng.normal({height, width}, 0, options.deviation);
  if (options.padding_id) table.slice(0, padding, 1).fill(0);
  return table;
}

}  // namespace

Sequential::Sequential(std::initializer_list<Layer> layers) : layers_(std::make_shared<std::vector<Layer>>()) {
  for (const Layer& layer : layers) append(layer);
}

void Sequential::append(const Layer& layer) {
  layers_->push_back(add_module(layer.name_.empty() ? std::to_string(layers_->size()) : "", layer));
}

Variable Sequential::operator()(const Variable& x) const {
  Variable value = x;
  for (const Layer& layer : *layers_) value = layer(value);
  return value;
}

Linear::Linear(int64_t inputs, int64_t outputs, Generator& rng, const LinearOptions& options)
    : activation_(options.activation) {
  weight = add_parameter("weight", uniform_for_fan_in(rng, {outputs, inputs}, inputs));
  if (options.bias) bias = add_parameter("bias", uniform_for_fan_in(rng, {outputs}, inputs));
}

Conv2d::Conv2d(int64_t inputs, int64_t outputs, Size2d window, Generator& rng, const Conv2dLayerOptions& options)
    : options_{options.stride, options.padding, options.dilation, options.groups, options.activation} {
  require(options.groups > 0 && inputs % options.groups == 0 && outputs % options.groups == 0,
          "Conv2d: {} inputs and {} outputs cannot form {} groups", inputs, outputs, options.groups);
  const Shape shape{outputs, inputs / options.groups, window.height, window.width};
  const int64_t fan_in = shape.with(0, 1).numel();
  weight = add_parameter("weight", uniform_for_fan_in(rng, shape, fan_in));
  if (options.bias) bias = add_parameter("bias", uniform_for_fan_in(rng, {outputs}, fan_in));
}

LayerNorm::LayerNorm(int64_t width, double epsilon)
    : weight(add_parameter("weight", Tensor::full({width}, 1))),
      bias(add_parameter("bias", Tensor::zeros({width}))),
      epsilon_(epsilon) {}

Embedding::Embedding(int64_t height, int64_t width, Generator& rng, const EmbeddingOptions& options)
    : padding_id_(options.padding_id) {
  weight = add_parameter("weight", initial_table(height, width, rng, options), {.sparse = options.sparse});
}

Variable Embedding::operator()(const Variable& ids) const {
  Variable rows = embedding(weight, ids.value());
  if (!padding_id_) return rows;
  const Tensor padding = Tensor::from<int64_t>({*padding_id_}, {}).to(weight.device());
  return rows * unsqueeze(not_equal(ids.value().to(weight.device()), padding), -1);
}

EmbeddingBag::EmbeddingBag(int64_t height, int64_t width, BagPooling pooling, Generator& rng,
                           const EmbeddingOptions& options)
    : options_{pooling, options.padding_id} {
  weight = add_parameter("weight", initial_table(height, width, rng, options), {.sparse = options.sparse});
}

}  // namespace paddle_dp::nn
