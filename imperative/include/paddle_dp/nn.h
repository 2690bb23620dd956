#pragma once

#include <concepts>
#include <functional>
#include <optional>

#include <paddle_dp/loss.h>
#include <paddle_dp/module.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>

/// @file
/// Layers. Their parameters have PyTorch's names, shapes and initial distributions.

namespace paddle_dp::nn {

/// Any module or function from one variable to another, as one type.
class Layer : public Module {
 public:
  template <class Callable>
  requires std::is_invocable_r_v<Variable, const Callable&, const Variable&> Layer(Callable callable) {
    if constexpr (std::derived_from<Callable, Module>) add_module("", callable);
    forward_ = std::move(callable);
  }
  /// Its parameters' names start with `name`.
  Layer(const std::string& name, const Layer& layer) : forward_(add_module(name, layer).forward_), name_(name) {}

  Variable operator()(const Variable& x) const { return forward_(x); }

 private:
  friend class Sequential;
  std::function<Variable(const Variable&)> forward_;
  std::string name_;
};

/// Layers in a row. Each is named by its position, unless it is given as `{"name", layer}`.
class Sequential : public Module {
 public:
  Sequential(std::initializer_list<Layer> layers = {});
  void append(const Layer& layer);
  Variable operator()(const Variable& x) const;

 private:
  std::shared_ptr<std::vector<Layer>> layers_;
};

struct LinearOptions {
  bool bias = true;
  Activation activation = Activation::none;
};

class Linear : public Module {
 public:
  Linear(int64_t inputs, int64_t outputs, Generator& rng, const LinearOptions& options = {});
  Variable operator()(const Variable& x) const { return linear(x, weight, bias, activation_); }

  Variable weight, bias;

 private:
  Activation activation_;
};

struct Conv2dLayerOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  Activation activation = Activation::none;
};

class Conv2d : public Module {
 public:
  Conv2d(int64_t inputs, int64_t outputs, Size2d window, Generator& rng, const Conv2dLayerOptions& options = {});
  Variable operator()(const Variable& x) const { return conv2d(x, weight, bias, options_); }

  Variable weight, bias;

 private:
  Conv2dOptions options_;
};

class LayerNorm : public Module {
 public:
  explicit LayerNorm(int64_t width, double epsilon = 1e-5);
  Variable operator()(const Variable& x) const { return layer_norm(x, weight, bias, epsilon_); }

  Variable weight, bias;

 private:
  double epsilon_;
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The share of a batch's statistics in the running ones.
  double momentum = 0.1;
  Activation activation = Activation::none;
  /// Whether, inside a step, the statistics are those of all ranks' samples. Every rank must then run the layer,
  /// unless one vetoes the step. Otherwise each rank uses its own samples, and the running statistics are averaged.
  bool synchronised = true;
};

/// Normalises axis 1 of [batch, channels, ...]. Inside a step, the running statistics change only if it is applied.
class BatchNorm : public Module {
 public:
  explicit BatchNorm(int64_t channels, const BatchNormOptions& options = {});
  Variable operator()(const Variable& x) const;

  Variable weight, bias, running_mean, running_var;

 private:
  BatchNormOptions options_;
};

/// Which elements of a tensor belong to which sample of the batch.
struct SampleLayout {
  /// The axis along which the samples lie, such as 1 for [time, batch, width]. Empty for a tensor that all samples
  /// share, such as a weight.
  std::optional<int> axis = 0;
  /// Consecutive entries of that axis for each sample, such as the length for [batch * length, width].
  int64_t entries = 1;
  /// For packed sequences, in place of `entries`: sample `i` has the entries from `offsets[i]` up to `offsets[i + 1]`.
  Tensor offsets{};
};

/// While training, zeroes elements at `rate` and scales up the rest. Inside a step of a `DataParallel`, an element's
/// fate depends on the layer, the step, its sample's id and its place in that sample, and so not on how the batch is
/// split. The samples lie along axis 0 unless a layout says otherwise, and an input that does not fit is an error.
class Dropout : public Module {
 public:
  Dropout(double rate, Generator& rng, SampleLayout layout = {});
  Variable operator()(const Variable& x) const { return (*this)(x, layout_); }
  Variable operator()(const Variable& x, const SampleLayout& layout) const;

 private:
  double rate_;
  SampleLayout layout_;
  uint64_t key_;
  std::shared_ptr<Generator> outside_steps_;
};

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

/// @name Ops as layers
/// @{
template <Variable (*Op)(const Variable&)>
struct OpLayer {
  Variable operator()(const Variable& x) const { return Op(x); }
};
using Relu = OpLayer<relu>;
using Gelu = OpLayer<gelu>;
using GeluTanh = OpLayer<gelu_tanh>;
using Sigmoid = OpLayer<sigmoid>;
using Tanh = OpLayer<tanh>;
using Silu = OpLayer<silu>;
using Softplus = OpLayer<softplus>;

struct LeakyRelu {
  double slope = 0.01;
  Variable operator()(const Variable& x) const { return leaky_relu(x, slope); }
};
struct Softmax {
  int axis = -1;
  Variable operator()(const Variable& x) const { return softmax(x, axis); }
};
struct Flatten {
  int first_axis = 1;
  Variable operator()(const Variable& x) const { return flatten(x, first_axis); }
};
struct MaxPool2d {
  Size2d window;
  Pool2dOptions options{};
  Variable operator()(const Variable& x) const { return max_pool2d(x, window, options); }
};
struct AvgPool2d {
  Size2d window;
  Pool2dOptions options{};
  Variable operator()(const Variable& x) const { return avg_pool2d(x, window, options); }
};
struct AdaptiveMaxPool2d {
  Size2d output;
  Variable operator()(const Variable& x) const { return adaptive_max_pool2d(x, output); }
};
struct AdaptiveAvgPool2d {
  Size2d output;
  Variable operator()(const Variable& x) const { return adaptive_avg_pool2d(x, output); }
};
/// @}

}  // namespace paddle_dp::nn
