#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/simd_registration.h"
#include "runtime/kernels/image.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/pool_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

struct PoolWindow {
  int64_t top, bottom, left, right;
  int64_t divisor;
  int64_t output_pixel;  // Counted through the whole batch.
};

// Calls `visit(image, window)` for every window, and `begin(image)` before an image's first.
template <class Primitive, class Begin, class Visit>
void for_each_window(const Primitive& op, const Tensor& inputs, const Begin& begin, const Visit& visit) {
  parallel_for(inputs.size(0), inputs.numel() / inputs.size(0), [&](int64_t first, int64_t last) HWY_ATTR {
    int64_t pixel = first * op.rows.output_length * op.columns.output_length;
    for (int64_t image = first; image < last; ++image) {
      begin(image);
      for (int64_t y = 0; y < op.rows.output_length; ++y) {
        for (int64_t x = 0; x < op.columns.output_length; ++x) {
          visit(image, PoolWindow{op.rows.first(y), op.rows.last(y), op.columns.first(x), op.columns.last(x),
                                  op.rows.divisor(y) * op.columns.divisor(x), pixel++});
        }
      }
    }
  });
}

template <class T>
void keep_larger(const T* __restrict pixel, int32_t position, T* __restrict best, int32_t* __restrict positions,
                 int64_t channels) {
  for (int64_t c = 0; c < channels; ++c) {
    const bool larger = (pixel[c] > best[c]) | (pixel[c] != pixel[c]);
    const T value = larger ? pixel[c] : best[c];
    const int32_t where = larger ? position : positions[c];
    best[c] = value;
    positions[c] = where;
  }
}

template <class T>
void pool(const Pool& op) {
  const int64_t channels = op.input.size(1);
  const int64_t width = op.columns.input_length;
  const int64_t image_size = op.rows.input_length * width * channels;
  const auto visit = [&](int64_t image, const PoolWindow& window) HWY_ATTR {
    const T* input = op.input.data<T>() + image * image_size;
    T* __restrict output = op.output.data<T>() + window.output_pixel * channels;
    int32_t* positions = op.positions ? op.positions.data<int32_t>() + window.output_pixel * channels : nullptr;
    const auto corner = static_cast<int32_t>(window.top * width + window.left);
    for (int64_t c = 0; c < channels; ++c) output[c] = input[corner * channels + c];
    for (int64_t c = 0; positions != nullptr && c < channels; ++c) positions[c] = corner;
    for (int64_t y = window.top; y < window.bottom; ++y) {
      for (int64_t x = y == window.top ? window.left + 1 : window.left; x < window.right; ++x) {
        const T* pixel = input + (y * width + x) * channels;
        if (positions != nullptr) keep_larger(pixel, static_cast<int32_t>(y * width + x), output, positions, channels);
        for (int64_t c = 0; positions == nullptr && c < channels; ++c) output[c] += pixel[c];
      }
    }
    for (int64_t c = 0; positions == nullptr && c < channels; ++c) output[c] /= static_cast<T>(window.divisor);
  };
  for_each_window(
      op, op.input, [](int64_t) {}, visit);
}

template <class T>
void pool_gradient(const PoolGradient& op) {
  const int64_t channels = op.input_gradient.size(1);
  const int64_t width = op.columns.input_length;
  const int64_t image_size = op.rows.input_length * width * channels;
  const auto clear = [&](int64_t image) {
    std::fill_n(op.input_gradient.data<T>() + image * image_size, image_size, 0);
  };
  const auto visit = [&](int64_t image, const PoolWindow& window) HWY_ATTR {
    const T* gradient = op.output_gradient.data<T>() + window.output_pixel * channels;
    const int32_t* positions = op.positions ? op.positions.data<int32_t>() + window.output_pixel * channels : nullptr;
    const T share = T{1} / static_cast<T>(window.divisor);
    for (int64_t y = window.top; y < window.bottom; ++y) {
      for (int64_t x = window.left; x < window.right; ++x) {
        const auto position = static_cast<int32_t>(y * width + x);
        T* __restrict pixel = op.input_gradient.data<T>() + image * image_size + position * channels;
        if (positions == nullptr) {
          for (int64_t c = 0; c < channels; ++c) pixel[c] += gradient[c] * share;
          continue;
        }
        for (int64_t c = 0; c < channels; ++c) {
          const T value = gradient[c];
          pixel[c] += positions[c] == position ? value : T{0};
        }
      }
    }
  };
  for_each_window(op, op.input_gradient, clear, visit);
}

void register_pool_kernels() {
  PADDLE_DP_FLOATING_KERNEL(Pool, pool);
  PADDLE_DP_FLOATING_KERNEL(PoolGradient, pool_gradient);
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(register_pool_kernels)
#endif
