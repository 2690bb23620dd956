#pragma once

#include <optional>

#include <paddle_dp/onnx_mapping.h>

namespace paddle_dp {

/// Products of one shape with the same `b`, of which a kernel may keep its own form.
struct ProductSeries {
  std::shared_ptr<Tensor> packed = std::make_shared<Tensor>();
  bool has_begun = false;
};

/// Fills the contiguous `output` with the matrix products of `a` and `b`, whose leading axes broadcast to its own,
/// plus the optional `bias`. Without a bias, 16-bit operands may have a float32 output. Nothing is checked or recorded.
void multiply_into(const Tensor& output, const Tensor& a, const Tensor& b, const Tensor& bias = {}, bool relu = false,
                   ProductSeries* series = nullptr);

/// The same into a new tensor, by default of the operands' type.
Tensor multiply(const Tensor& a, const Tensor& b, std::optional<DType> dtype = {});

/// The nodes of `linear`.
onnx::Value add_linear(onnx::Mapping& graph, const Variable& x, const Variable& weight, const Variable& bias,
                       bool relu);

}  // namespace paddle_dp
