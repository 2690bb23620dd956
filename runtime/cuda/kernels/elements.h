#pragma once

#include <type_traits>

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <paddle_dp/kernel.h>

#include "runtime/kernels/portable.h"

// Kernels are compiled for the type that they compute in, and learn the type in memory at run time. Every lane takes
// the same branch, so that costs little, and it keeps the kernels few.
namespace paddle_dp::cuda {

template <class To, class From>
PADDLE_DP_PORTABLE To convert(From value) {
  if constexpr (std::is_same_v<From, __half>) {
    return convert<To>(__half2float(value));
  } else if constexpr (std::is_same_v<From, __nv_bfloat16>) {
    return convert<To>(__bfloat162float(value));
  } else if constexpr (std::is_same_v<To, __half>) {
    return __float2half_rn(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, __nv_bfloat16>) {
    return __float2bfloat16_rn(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

/// The elements of a tensor as values of type `T`. A float may be 16 bits in memory; any other type is itself.
template <class T>
struct Elements {
  Elements() = default;
  Elements(const Tensor& tensor) : first(tensor.address()), dtype(tensor.dtype()) {}
  PADDLE_DP_PORTABLE Elements(void* address, DType its_dtype) : first(address), dtype(its_dtype) {}

  PADDLE_DP_PORTABLE explicit operator bool() const { return first != nullptr; }

  PADDLE_DP_PORTABLE T operator[](int64_t i) const {
    if (!std::is_same_v<T, float> || dtype == float32) return static_cast<const T*>(first)[i];
    if (dtype == float16) return convert<T>(static_cast<const __half*>(first)[i]);
    return convert<T>(static_cast<const __nv_bfloat16*>(first)[i]);
  }

  PADDLE_DP_PORTABLE void set(int64_t i, T value) const {
    if (!std::is_same_v<T, float> || dtype == float32) {
      static_cast<T*>(first)[i] = value;
    } else if (dtype == float16) {
      static_cast<__half*>(first)[i] = convert<__half>(value);
    } else {
      static_cast<__nv_bfloat16*>(first)[i] = convert<__nv_bfloat16>(value);
    }
  }

  void* first = nullptr;
  DType dtype = float32;
};

/// The kernel of a primitive that is computed by `InFloat` or, if it has a float64 tensor, by `InDouble`.
template <class Primitive, Kernel<Primitive> InFloat, Kernel<Primitive> InDouble>
void floating_kernel(const Primitive& op, const Stream& stream) {
  bool any_double = false;
  const auto note = [&](const Tensor& tensor) { any_double |= tensor.dtype() == float64; };
  Primitive::tensors(op, note, note);
  (any_double ? InDouble : InFloat)(op, stream);
}

}  // namespace paddle_dp::cuda

/// Registers the function template `kernel`, of float or double, as the GPU kernel of `Primitive`.
// NOLINTBEGIN(bugprone-macro-parentheses): a template name takes none.
#define PADDLE_DP_GPU_KERNEL(Primitive, kernel) \
  KernelRegistration(DeviceKind::gpu, floating_kernel<Primitive, kernel<float>, kernel<double>>)
// NOLINTEND(bugprone-macro-parentheses)
