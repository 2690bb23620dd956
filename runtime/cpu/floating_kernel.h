#pragma once

#include <utility>
#include <vector>

#include <paddle_dp/kernel.h>

namespace paddle_dp {

/// The CPU kernel of a primitive that is computed by `InFloat` or, if it has a float64 tensor, by `InDouble`.
/// 16-bit inputs are widened first, and 16-bit outputs are rounded once, at the end.
template <class Primitive, void (*InFloat)(const Primitive&), void (*InDouble)(const Primitive&)>
void floating_kernel(const Primitive& primitive, const Stream& /*stream*/) {
  Primitive wide = primitive;
  std::vector<std::pair<Tensor, Tensor>> narrow_from_wide;
  bool any_double = false;
  const auto reads = [&](Tensor& tensor) {
    any_double |= tensor.dtype() == float64;
    if (is_half(tensor.dtype())) tensor = tensor.to(float32);
  };
  Primitive::tensors(wide, reads, [&](Tensor& tensor) {
    any_double |= tensor.dtype() == float64;
    if (!is_half(tensor.dtype())) return;
    tensor = narrow_from_wide.emplace_back(tensor, Tensor::empty_like(tensor, float32)).second;
  });
  (any_double ? InDouble : InFloat)(wide);  // NOLINT(bugprone-branch-clone): one function may serve both.
  for (const auto& [narrow, result] : narrow_from_wide) narrow.copy_from(result);
}

}  // namespace paddle_dp

/// Registers the function template `kernel`, of float or double, as the CPU kernel of `Primitive`.
// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot stand in them.
#define PADDLE_DP_FLOATING_KERNEL(Primitive, kernel) \
  KernelRegistration(DeviceKind::cpu, floating_kernel<Primitive, kernel<float>, kernel<double>>)
// NOLINTEND(bugprone-macro-parentheses)
