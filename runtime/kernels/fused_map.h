#pragma once

#include <optional>

#include "runtime/kernels/map.h"

namespace paddle_dp {

/// Several `Map`s in one pass over the elements, in float32, with the same results.
///
/// The tensors are float32 or 16-bit vectors of `length` elements without gaps, or inputs of one element that is used
/// for all. An output may be an input. Each element has a list of values: first the inputs', then each step's result.
struct FusedMap {
  static constexpr std::string_view name = "fused_map";
  static constexpr int most_inputs = 6, most_steps = 6;

  struct Step {
    /// Its place in `fn::All`, and its bytes.
    int function = 0;
    alignas(double) char settings[16] = {};
    /// Places in the list of values. Those of the steps start at `most_inputs`.
    int arguments[3] = {};
    /// The result is rounded to this type.
    DType dtype = float32;
    /// The output that it is stored in, or -1.
    int output = -1;
  };

  int64_t length = 0;
  std::vector<Step> steps;
  std::vector<Tensor> inputs, outputs;

  static void tensors(auto& self, auto&& reads, auto&& writes) {
    for (auto& input : self.inputs) reads(input);
    for (auto& output : self.outputs) writes(output);
  }
};

/// For the type `Map<Function>`, the place of `Function` in `fn::All`. Empty for any other type.
std::optional<int> function_of_map(const std::type_info& primitive);

}  // namespace paddle_dp
