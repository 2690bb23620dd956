#include "runtime/cpu/channel_blocks.h"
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

// One window of one image. Offsets count elements from the start of the batch.
struct PoolWindow {
  int64_t top, bottom, left, right;
  int64_t divisor;
  int64_t image_offset, output_offset;
  int64_t image_width, channels;

  // Calls `visit(position, offset)` for each pixel.
  template <class Visit>
  void for_each_pixel(const Visit& visit) const {
    for (int64_t y = top; y < bottom; ++y) {
      for (int64_t position = y * image_width + left; position < y * image_width + right; ++position) {
        visit(static_cast<int32_t>(position), image_offset + position * channels);
      }
    }
  }
};

// Calls `visit(window, first_channel, block_width)` for every window of the images [first, last).
template <class Visit>
HWY_FLATTEN void for_each_window(PoolAxis rows, PoolAxis columns, int64_t channels, int64_t first, int64_t last,
                                 const Visit visit) {
  int64_t output_offset = first * rows.output_length * columns.output_length * channels;
  for (int64_t image = first; image < last; ++image) {
    for (int64_t y = 0; y < rows.output_length; ++y) {
      for (int64_t x = 0; x < columns.output_length; ++x, output_offset += channels) {
        const PoolWindow window{rows.first(y),
                                rows.last(y),
                                columns.first(x),
                                columns.last(x),
                                rows.divisor(y) * columns.divisor(x),
                                image * rows.input_length * columns.input_length * channels,
                                output_offset,
                                columns.input_length,
                                channels};
        for_channel_blocks(channels, [&](int64_t channel, auto width) { visit(window, channel, width); });
      }
    }
  }
}

// How far ahead to prefetch: a window takes from several rows in turn, which hides that each is gone through in order.
int64_t to_next_windows(const PoolAxis& rows, const Tensor& images) {
  return rows.stride * images.size(3) * images.size(1);
}

template <class T>
void pool(const Pool& op) {
  const T* input = op.input.data<T>();
  T* output = op.output.data<T>();
  auto* positions = op.positions.data<int32_t>();
  const int64_t ahead = to_next_windows(op.rows, op.input);
  const auto take_maximum = [=](const PoolWindow& window, int64_t channel, auto width) {
    std::array<T, width> best;
    std::array<int32_t, width> where;
    best.fill(-INFINITY);
    where.fill(static_cast<int32_t>(window.top * window.image_width + window.left));
    window.for_each_pixel([&](int32_t position, int64_t offset) {
      __builtin_prefetch(input + offset + channel + ahead);
      for_lanes(width, [&](int64_t c) {
        const T value = input[offset + channel + c];
        where[c] = value <= best[c] || best[c] != best[c] ? where[c] : position;
        best[c] = math::max(best[c], value);
      });
    });
    std::ranges::copy(best, output + window.output_offset + channel);
    std::ranges::copy(where, positions + window.output_offset + channel);
  };
  const auto take_average = [=](const PoolWindow& window, int64_t channel, auto width) {
    std::array<double, width> sum{};  // A window may be a whole, large image.
    window.for_each_pixel([&](int32_t /*position*/, int64_t offset) {
      for_lanes(width, [&](int64_t c) { sum[c] += input[offset + channel + c]; });
    });
    const double weight = 1 / static_cast<double>(window.divisor);
    for_lanes(width, [&](int64_t c) { output[window.output_offset + channel + c] = static_cast<T>(sum[c] * weight); });
  };
  parallel_for(op.input.size(0), op.input.numel() / op.input.size(0), [&](int64_t first, int64_t last) {
    if (op.positions) return for_each_window(op.rows, op.columns, op.input.size(1), first, last, take_maximum);
    for_each_window(op.rows, op.columns, op.input.size(1), first, last, take_average);
  });
}

// Whether every pixel lies in exactly one window.
bool is_tiled(const PoolAxis& axis) {
  return axis.size == axis.stride && axis.padding == 0 && axis.size * axis.output_length == axis.input_length;
}

template <class T>
void pool_gradient(const PoolGradient& op) {
  const T* gradient = op.output_gradient.data<T>();
  T* result = op.input_gradient.data<T>();
  const auto* positions = op.positions.data<int32_t>();
  const bool tiled = is_tiled(op.rows) && is_tiled(op.columns);
  const int64_t ahead = to_next_windows(op.rows, op.input_gradient);
  const auto spread = [=](const PoolWindow& window, int64_t channel, auto width) {
    const int64_t from = window.output_offset + channel;
    window.for_each_pixel([&](int32_t position, int64_t offset) {
      __builtin_prefetch(result + offset + channel + ahead);
      std::array<T, width> share;
      for_lanes(width, [&](int64_t c) { share[c] = gradient[from + c]; });
      if (positions != nullptr)
        for_lanes(width, [&](int64_t c) { share[c] = positions[from + c] == position ? share[c] : T{0}; });
      if (positions == nullptr) for_lanes(width, [&](int64_t c) { share[c] *= T{1} / static_cast<T>(window.divisor); });
      if (!tiled) for_lanes(width, [&](int64_t c) { share[c] += result[offset + channel + c]; });
      for_lanes(width, [&](int64_t c) { result[offset + channel + c] = share[c]; });
    });
  };
  const int64_t image_size = op.input_gradient.numel() / op.input_gradient.size(0);
  parallel_for(op.input_gradient.size(0), image_size, [&](int64_t first, int64_t last) {
    for (int64_t image = first; image < last; ++image) {
      if (!tiled) std::fill_n(result + image * image_size, image_size, 0);
      for_each_window(op.rows, op.columns, op.input_gradient.size(1), image, image + 1, spread);
    }
  });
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
