#pragma once

#include <array>

#include <paddle_dp/kernel.h>

#include "runtime/kernels/functions.h"

namespace paddle_dp {

/// output[i] = function(inputs[0][i], ...). All have one shape, with any strides and types. The output may be an input.
template <class Function>
struct Map {
  static constexpr std::string_view name = Function::name;
  static constexpr bool only_stores = std::is_same_v<Function, fn::Identity> || std::is_same_v<Function, fn::Constant>;
  Function function;
  std::array<Tensor, Function::Takes::arity> inputs;
  Tensor output;

  static void tensors(auto& self, auto&& reads, auto&& writes) {
    for (auto& input : self.inputs) reads(input);
    writes(self.output);
  }

  auto numbers() const { return std::tuple(function); }

  /// The type that the function is applied in: int64, float32 or float64.
  DType compute_type() const {
    bool any_double = output.dtype() == float64;
    bool any_floating = is_floating(output.dtype());
    bool any_long_integer = false;
    for (const Tensor& input : inputs) {
      any_long_integer |= input.dtype() == int32 || input.dtype() == int64;
      any_double |= input.dtype() == float64;
      any_floating |= is_floating(input.dtype());
    }
    if (Function::Takes::takes_integers && !any_floating) return int64;
    // An integer that is compared with a float32 must not be rounded to one first.
    return any_double || (any_long_integer && !is_floating(output.dtype())) ? float64 : float32;
  }
};

}  // namespace paddle_dp
