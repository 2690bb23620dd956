#include <paddle_dp/nn.h>

#include "imperative/nn/initial_weights.h"
#include "imperative/ops/convolution.h"
#include "imperative/ops/support.h"

namespace paddle_dp::nn {
namespace {

Shape filter_shape(int64_t filters, int64_t channels, int64_t groups, Shape window) {
  require(groups > 0 && filters % groups == 0 && channels % groups == 0,
          "a convolution between {} and {} channels cannot form {} groups", channels, filters, groups);
  window.insert(0, channels / groups);
  window.insert(0, filters);
  return window;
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
  if (layers.size() != 1 || !layers.begin()->is_added_sequential_) return;
  // A subclass may have an `operator()` of its own, so it stays a layer.
  const auto* added = layers.begin()->forward_.target<Sequential>();
  wraps_added_module_ = true;
  if (added != nullptr) *this = *added;
}

void Sequential::append(const Layer& layer) {
  require(
      !wraps_added_module_,
      "append: braces around add_module have made another Sequential, which is not part of the model. Use parentheses");
  layers_->push_back(add_module(layer.name_.empty() ? std::to_string(layers_->size()) : "", layer));
}

Variable Sequential::operator()(const Variable& x) const {
  Variable value = unchanged(x);
  for (const Layer& layer : *layers_) value = layer(value);
  return value;
}

template <class Size>
Conv<Size>::Conv(int64_t inputs, int64_t outputs, Size window, Generator& rng, const ConvLayerOptions<Size>& options)
    : options_{options.stride, options.padding, options.dilation, options.groups, options.activation} {
  const Shape shape = filter_shape(outputs, inputs, options.groups, sizes_of(window));
  weight = add_parameter("weight", uniform_for_fan_in(rng, shape, shape.with(0, 1).numel()));
  if (options.bias) bias = add_parameter("bias", uniform_for_fan_in(rng, {outputs}, shape.with(0, 1).numel()));
}

template <class Size>
Variable Conv<Size>::operator()(const Variable& x) const {
  return convolution(x, weight, bias, options_);
}

template <class Size>
ConvTranspose<Size>::ConvTranspose(int64_t inputs, int64_t outputs, Size window, Generator& rng,
                                   const ConvTransposeLayerOptions<Size>& options)
    : options_{options.stride, options.padding, options.output_padding, options.dilation, options.groups} {
  const Shape shape = filter_shape(inputs, outputs, options.groups, sizes_of(window));
  weight = add_parameter("weight", uniform_for_fan_in(rng, shape, shape.with(0, 1).numel()));
  if (options.bias) bias = add_parameter("bias", uniform_for_fan_in(rng, {outputs}, shape.with(0, 1).numel()));
}

template <class Size>
Variable ConvTranspose<Size>::operator()(const Variable& x) const {
  return convolution(x, weight, bias, options_);
}

template class Conv<int64_t>;
template class Conv<Size2d>;
template class Conv<Size3d>;
template class ConvTranspose<int64_t>;
template class ConvTranspose<Size2d>;
template class ConvTranspose<Size3d>;

LayerNorm::LayerNorm(int64_t width, double epsilon)
    : weight(add_parameter("weight", Tensor::ones({width}))),
      bias(add_parameter("bias", Tensor::zeros({width}))),
      epsilon_(epsilon) {}

RmsNorm::RmsNorm(int64_t width, double epsilon)
    : weight(add_parameter("weight", Tensor::ones({width}))), epsilon_(epsilon) {}

GroupNorm::GroupNorm(int64_t groups, int64_t channels, double epsilon)
    : weight(add_parameter("weight", Tensor::ones({channels}))),
      bias(add_parameter("bias", Tensor::zeros({channels}))),
      groups_(groups),
      epsilon_(epsilon) {
  require(groups > 0 && channels % groups == 0, "GroupNorm: {} channels cannot form {} groups", channels, groups);
}

InstanceNorm::InstanceNorm(int64_t channels, const InstanceNormOptions& options)
    : channels_(channels), epsilon_(options.epsilon) {
  if (!options.affine) return;
  weight = add_parameter("weight", Tensor::ones({channels}));
  bias = add_parameter("bias", Tensor::zeros({channels}));
}

Variable InstanceNorm::operator()(const Variable& x) const {
  require(x.rank() >= 2 && x.size(1) == channels_, "instance_norm: the input {} does not have {} channels on axis 1",
          x.shape(), channels_);
  return instance_norm(x, weight, bias, epsilon_);
}

Embedding::Embedding(int64_t height, int64_t width, Generator& rng, const EmbeddingOptions& options)
    : padding_id_(options.padding_id) {
  weight = add_parameter("weight", initial_table(height, width, rng, options), {.sparse = options.sparse});
}

Variable Embedding::operator()(const Variable& ids) const {
  Variable rows = embedding(weight, ids.value());
  if (!padding_id_) return rows;
  return where(unsqueeze(not_equal(ids.value().to(weight.device()), *padding_id_), -1).value(), rows, 0);
}

EmbeddingBag::EmbeddingBag(int64_t height, int64_t width, BagPooling pooling, Generator& rng,
                           const EmbeddingOptions& options)
    : options_{pooling, options.padding_id} {
  weight = add_parameter("weight", initial_table(height, width, rng, options), {.sparse = options.sparse});
}

}  // namespace paddle_dp::nn
