#include "runtime/core/finite.h"

#include <cmath>

#include "runtime/core/deferred.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp {

bool is_finite(const Tensor& tensor) {
  if (!is_floating(tensor.dtype()) || tensor.numel() == 0) return true;
  if (const std::optional<TensorRecipe> recipe = recipe_of(tensor))
    return recipe->digest || is_finite(recipe->make({0, tensor.numel()}));
  const Tensor values = peek(tensor).contiguous();
  const Tensor squares = Tensor::empty({1}, float64, tensor.device());
  launch(SumSquares{{values}, squares});
  if (std::isfinite(squares.item())) return true;
  // The squares of large finite numbers overflow too, so the slower search for the extremes decides.
  const auto extreme = [&](Reduction kind) {
    const Tensor result = Tensor::empty({1, 1}, tensor.dtype() == float64 ? float64 : float32, tensor.device());
    launch(Reduce{kind, values.reshape({1, values.numel(), 1}), result});
    return result.item();
  };
  return std::isfinite(extreme(Reduction::max)) && std::isfinite(extreme(Reduction::min));
}

}  // namespace paddle_dp
