#pragma once

#include <paddle_dp/module.h>
#include <paddle_dp/ops/products.h>
#include <paddle_dp/random.h>

/// @file
/// The fully connected layer.

namespace paddle_dp::nn {

struct LinearOptions {
  bool bias = true;
  Activation activation = Activation::none;
};

class Linear : public Module {
 public:
  Linear(int64_t inputs, int64_t outputs, Generator& rng, const LinearOptions& options = {});
  Variable operator()(const Variable& x) const;
  /// `activation` of the result, fused as in `activated_linear`.
  Variable activated(const Variable& x, Variable (*activation)(const Variable&)) const;
  /// Only `count` of the outputs, from `first` on.
  Variable some_outputs(const Variable& x, int64_t first, int64_t count) const;

  /// An op that is given `weight` itself leaves out the layer's adapter; see lora.h.
  Variable weight, bias;

 private:
  Activation activation_;
};

}  // namespace paddle_dp::nn
