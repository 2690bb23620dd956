#pragma once

#include <vector>

#include <paddle_dp/kernel.h>

namespace paddle_dp {

enum class Reduction { sum, max, min, argmax, argmin };

/// Reduces the middle axis of a contiguous [outer, length, inner] input into a contiguous [outer, inner] output.
/// The input is floating or int64. The output has its type, or float32 for a 16-bit input, or int64 for the first
/// position of an extreme. A NaN wins. Only sums take a length of 0.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  Reduction kind = Reduction::sum;
  Tensor input, output;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.input), writes(self.output); }
  auto numbers() const { return std::tuple(kind); }
};

/// The running sums along the middle axis of a contiguous [outer, length, inner] input, which is floating or int64
/// and not empty. The output has its shape and type. Floating sums are kept in float64, and each is rounded once.
struct CumulativeSum {
  static constexpr std::string_view name = "cumulative_sum";
  Tensor input, output;
  bool from_end = false;
  static void tensors(auto& self, auto&& reads, auto&& writes) { reads(self.input), writes(self.output); }
  auto numbers() const { return std::tuple(from_end); }
};

/// output[i], a float64, is the sum of the squares of inputs[i], which is contiguous and floating.
/// It is not finite if an element is not, so this is also the check for overflow.
struct SumSquares {
  static constexpr std::string_view name = "sum_squares";
  std::vector<Tensor> inputs;
  Tensor output;
  static void tensors(auto& self, auto&& reads, auto&& writes) {
    for (auto& input : self.inputs) reads(input);
    writes(self.output);
  }
  auto numbers() const { return std::tuple(inputs.size()); }
};

}  // namespace paddle_dp
