#pragma once

#include <paddle_dp/nn/dropout.h>

namespace paddle_dp::nn {

/// One call of a `Dropout` layer: what its masks depend on, besides an element's place in its sample.
struct DropoutDraw {
  /// Empty if the layer drops nothing now.
  static std::optional<DropoutDraw> next(const Dropout& layer, const SampleLayout& layout);
  static std::optional<DropoutDraw> next(const Dropout& layer) { return next(layer, layer.layout_); }

  /// [ids, length]: the factors 0 and 1 / (1 - rate). Each row depends only on its id, and not on the length.
  Tensor mask(const Tensor& ids, int64_t length, DType dtype) const;

  double rate = 0;
  Tensor key;  ///< int64[1], on the CPU.
  /// Undefined if the input counts as one sample.
  Tensor sample_ids;
  int64_t entries_of_a_sample = 1;
};

}  // namespace paddle_dp::nn
