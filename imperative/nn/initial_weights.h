#pragma once

#include <cmath>

#include <paddle_dp/random.h>

namespace paddle_dp::nn {

/// PyTorch's default for the weights of a layer whose outputs each have `fan_in` inputs.
inline Tensor uniform_for_fan_in(Generator& rng, const Shape& shape, int64_t fan_in) {
  const double bound = fan_in > 0 ? 1 / std::sqrt(static_cast<double>(fan_in)) : 0;
  return rng.uniform(shape, -bound, bound);
}

}  // namespace paddle_dp::nn
