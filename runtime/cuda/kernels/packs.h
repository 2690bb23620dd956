#pragma once

#include <algorithm>

#include "runtime/cuda/kernels/elements.h"
#include "runtime/cuda/kernels/grid.cuh"

// A lane moves the most bytes when it loads and stores 16 at a time. So a kernel is written for packs of `Width`
// neighbouring elements, and compiled twice: for `pack_width`, and for 1, which takes any size and address.
namespace paddle_dp::cuda {

/// One 16-byte access for a 16-bit type, and two for float32.
inline constexpr int pack_width = 8;

template <class T, int Width>
struct Pack {
  PADDLE_DP_PORTABLE T& operator[](int k) { return values[k]; }
  PADDLE_DP_PORTABLE const T& operator[](int k) const { return values[k]; }
  PADDLE_DP_PORTABLE Pack operator+(Pack other) const {
    for (int k = 0; k < Width; ++k) other[k] = values[k] + other[k];
    return other;
  }

  T values[Width];
};

template <int Width, class T>
PADDLE_DP_PORTABLE Pack<T, Width> repeated(T value) {
  Pack<T, Width> pack;
  for (int k = 0; k < Width; ++k) pack[k] = value;
  return pack;
}

PADDLE_DP_PORTABLE bool is_pack_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % sizeof(uint4) == 0;
}

/// Whether contiguous tensors with rows of `length` consist of whole, aligned packs. Some may be undefined.
inline bool fit_packs(int64_t length, std::initializer_list<Tensor> tensors) {
  return length % pack_width == 0 && std::ranges::all_of(tensors, [](const Tensor& tensor) {
           return !tensor ||
                  ((tensor.dtype() == float32 || is_half(tensor.dtype())) && is_pack_aligned(tensor.address()));
         });
}

template <class Stored>
PADDLE_DP_PORTABLE Pack<float, pack_width> load_pack(const Stored* first) {
  constexpr int at_once = sizeof(uint4) / sizeof(Stored);
  Pack<float, pack_width> pack;
  for (int at = 0; at < pack_width; at += at_once) {
    const uint4 bytes = load_16_bytes(first + at);
    Stored stored[at_once];
    memcpy(static_cast<void*>(stored), &bytes, sizeof bytes);
    for (int k = 0; k < at_once; ++k) pack[at + k] = convert<float>(stored[k]);
  }
  return pack;
}

template <class Stored>
PADDLE_DP_PORTABLE void store_pack(Stored* first, const Pack<float, pack_width>& pack) {
  constexpr int at_once = sizeof(uint4) / sizeof(Stored);
  for (int at = 0; at < pack_width; at += at_once) {
    Stored stored[at_once];
    for (int k = 0; k < at_once; ++k) stored[k] = convert<Stored>(pack[at + k]);
    uint4 bytes;
    memcpy(&bytes, stored, sizeof bytes);
    store_16_bytes(first + at, bytes);
  }
}

/// The `Width` elements from `i` on, which is a multiple of `Width`.
template <int Width, class T>
PADDLE_DP_PORTABLE Pack<T, Width> load(const Elements<T>& elements, int64_t i) {
  if constexpr (Width == 1) {
    return {elements[i]};
  } else {
    if (elements.dtype == float32) return load_pack(static_cast<const float*>(elements.first) + i);
    if (elements.dtype == float16) return load_pack(static_cast<const __half*>(elements.first) + i);
    return load_pack(static_cast<const __nv_bfloat16*>(elements.first) + i);
  }
}

/// The same for an optional tensor.
template <int Width, class T>
PADDLE_DP_PORTABLE Pack<T, Width> load_or_zeros(const Elements<T>& elements, int64_t i) {
  return elements ? load<Width>(elements, i) : Pack<T, Width>{};
}

template <int Width, class T>
PADDLE_DP_PORTABLE void store(const Elements<T>& elements, int64_t i, const Pack<T, Width>& pack) {
  if constexpr (Width == 1) {
    elements.set(i, pack[0]);
  } else {
    if (elements.dtype == float32) return store_pack(static_cast<float*>(elements.first) + i, pack);
    if (elements.dtype == float16) return store_pack(static_cast<__half*>(elements.first) + i, pack);
    store_pack(static_cast<__nv_bfloat16*>(elements.first) + i, pack);
  }
}

template <class Primitive, bool (*Fits)(const Primitive&), Kernel<Primitive> InPacks, Kernel<Primitive> InFloat,
          Kernel<Primitive> InDouble>
void packed_kernel(const Primitive& op, const Stream& stream) {
  Fits(op) ? InPacks(op, stream) : floating_kernel<Primitive, InFloat, InDouble>(op, stream);
}

}  // namespace paddle_dp::cuda

/// Registers the function template `kernel<T, Width>` as the GPU kernel of `Primitive`. The function
/// `kernel_fits_packs` says when it may use packs.
// NOLINTBEGIN(bugprone-macro-parentheses): a template name takes none.
#define PADDLE_DP_GPU_PACKED_KERNEL(Primitive, kernel) \
  KernelRegistration(                                  \
      DeviceKind::gpu,                                 \
      packed_kernel<Primitive, kernel##_fits_packs, kernel<float, pack_width>, kernel<float, 1>, kernel<double, 1>>)
// NOLINTEND(bugprone-macro-parentheses)
