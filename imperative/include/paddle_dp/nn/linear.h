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
  Variable operator()(const Variable& x) const { return linear(x, weight, bias, activation_); }

  Variable weight, bias;

 private:
  Activation activation_;
};

}  // namespace paddle_dp::nn
