#pragma once

#include <optional>

#include "runtime/core/lazy_tensor.h"

// A deferred tensor is a lazy one that makes its values when they are first used, and keeps them from then on. Until
// then it takes no memory, so a model of any size can be built and loaded, and each rank can make just its own slice.
// Copying a whole deferred tensor into another only passes the recipe on.
namespace paddle_dp {

struct TensorRecipe {
  /// Makes some of the elements, as a vector on the CPU, of any type.
  std::function<Tensor(Range elements)> make;
  /// Set if the values are finite, and the same wherever this number is.
  std::optional<uint64_t> digest{};
};

Tensor deferred_tensor(const Shape& shape, DType dtype, const TensorRecipe& recipe, Device device = cpu);

/// That of a whole deferred tensor that has not been used. It makes values of the tensor's type.
std::optional<TensorRecipe> recipe_of(const Tensor& tensor);

/// As `Tensor::to`, but a tensor that has a recipe stays deferred.
Tensor deferred_or_converted(const Tensor& tensor, DType dtype, Device device);

}  // namespace paddle_dp
