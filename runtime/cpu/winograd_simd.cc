// A tile of 2 x 2 outputs comes from 4 x 4 inputs d and a filter g as A'[(G g G') * (B' d B)]A. Summed over the
// channels, the product in the middle is one matrix product for each of the 16 points of the transformed tile.
#include "runtime/cpu/gemm.h"
#include "runtime/cpu/parallel.h"
#include "runtime/cpu/winograd.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/winograd_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t lanes = HWY_LANES(float);
constexpr hn::FixedTag<float, lanes> tag;
using Vector = hn::Vec<decltype(tag)>;
template <size_t N>
using Line = std::array<Vector, N>;

// B', A' and G, and the transposes of the last two, each applied to a line.
HWY_INLINE Line<4> transform_input(const Line<4>& d) { return {d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]}; }
HWY_INLINE Line<2> transform_product(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] - m[3]}; }
HWY_INLINE Line<4> transform_filter(const Line<3>& g) {
  const Vector half = hn::Set(tag, 0.5F);
  return {g[0], (g[0] + g[2] + g[1]) * half, (g[0] + g[2] - g[1]) * half, g[2]};
}
HWY_INLINE Line<4> transform_output_gradient(const Line<2>& y) {
  return {y[0], y[0] + y[1], y[0] - y[1], hn::Neg(y[1])};
}
HWY_INLINE Line<3> transform_filter_gradient(const Line<4>& u) {
  const Vector half = hn::Set(tag, 0.5F);
  return {u[0] + (u[1] + u[2]) * half, (u[1] - u[2]) * half, (u[1] + u[2]) * half + u[3]};
}

// Applies `Transform` along both axes of the square that `load(y, x)` gives, and calls `store(y, x, value)`.
template <size_t In, size_t Out, Line<Out> (*Transform)(const Line<In>&)>
HWY_INLINE void transform_square(const auto& load, const auto& store) {
  std::array<Line<In>, Out> columns;
#pragma GCC unroll 4
  for (size_t y = 0; y < In; ++y) {
    Line<In> row;
#pragma GCC unroll 4
    for (size_t x = 0; x < In; ++x) row[x] = load(y, x);
    const Line<Out> result = Transform(row);
#pragma GCC unroll 4
    for (size_t x = 0; x < Out; ++x) columns[x][y] = result[x];
  }
#pragma GCC unroll 4
  for (size_t x = 0; x < Out; ++x) {
    const Line<Out> result = Transform(columns[x]);
#pragma GCC unroll 4
    for (size_t y = 0; y < Out; ++y) store(y, x, result[y]);
  }
}

// A matrix for each point. A gap between them keeps them from sharing sets of the cache.
struct Planes {
  Planes(int64_t rows, int64_t width)
      : memory(Tensor::empty({16, rows * width + 16})),
        first(memory.data<float>()),
        step(memory.size(1)),
        width(width) {}

  float* at(int64_t point, int64_t row = 0) const { return first + point * step + row * width; }
  MatrixRef<float> matrix(int64_t point) const { return {at(point), width}; }

  Tensor memory;
  float* first;
  int64_t step, width;
};

// output[m, n] = left[m, k] x right[k, n], plus what it holds if `Adds`. m is rounded up to whole blocks.
template <bool Adds, int64_t Rows, int64_t Vectors>
HWY_NOINLINE void multiply_blocks(GemmSize size, MatrixRef<float> left, const float* right, float* output) {
  const int64_t row_step = left.row_step();
  const int64_t column_step = left.column_step();
  for (int64_t j = 0; j < size.n; j += Vectors * lanes) {
    for (int64_t i = 0; i < size.m; i += Rows) {
      const auto place = [&](int64_t at) { return output + (i + at / Vectors) * size.n + j + at % Vectors * lanes; };
      Line<Rows * Vectors> sums;
#pragma GCC unroll 16
      for (int64_t at = 0; at < Rows * Vectors; ++at) sums[at] = Adds ? hn::LoadU(tag, place(at)) : hn::Zero(tag);
      const float* factors = left.first + i * row_step;
      const float* terms = right + j;
      for (int64_t p = 0; p < size.k; ++p, factors += column_step, terms += size.n) {
#pragma GCC unroll 16
        for (int64_t at = 0; at < Rows * Vectors; ++at) {
          sums[at] = hn::MulAdd(hn::Set(tag, factors[at / Vectors * row_step]),
                                hn::LoadU(tag, terms + at % Vectors * lanes), sums[at]);
        }
      }
#pragma GCC unroll 16
      for (int64_t at = 0; at < Rows * Vectors; ++at) hn::StoreU(sums[at], tag, place(at));
    }
  }
}

// These matrices are so small that a BLAS spends a third of its time on getting ready.
template <bool Adds>
void multiply(GemmSize size, MatrixRef<float> left, const float* right, float* output) {
  if constexpr (lanes < 16) return multiply_blocks<Adds, 4, 2>(size, left, right, output);  // There are 16 registers.
  if (size.n % 64 == 0) return multiply_blocks<Adds, 4, 4>(size, left, right, output);
  (size.n % 32 == 0 ? multiply_blocks<Adds, 8, 2> : multiply_blocks<Adds, 8, 1>)(size, left, right, output);
}

// Cuts images into tiles, whose corner lies `margin` before that of a tile of the output.
class Tiles {
 public:
  Tiles(const Tensor& images, const Shape& output, std::array<int64_t, 2> margin = {})
      : first_(images.data<float>()),
        channels_(images.size(1)),
        height_(images.size(2)),
        width_(images.size(3)),
        down_((output[2] + 1) / 2),
        across_((output[3] + 1) / 2),
        count_(output[0] * down_ * across_),
        margin_(margin) {}

  int64_t count() const { return count_; }
  // Asks for the same place one tile further down. The processor cannot follow rows that are taken in turn.
  HWY_INLINE void prefetch_below(const float* place) const { __builtin_prefetch(place + 2 * width_ * channels_); }

  // The channels of each pixel of a tile; `outside` for one that the image lacks.
  template <size_t N>
  HWY_INLINE std::array<std::array<float*, N>, N> pixels(int64_t tile, float* outside) const {
    float* image = first_ + tile / (down_ * across_) * height_ * width_ * channels_;
    const int64_t top = tile / across_ % down_ * 2 - margin_[0];
    const int64_t left = tile % across_ * 2 - margin_[1];
    std::array<std::array<float*, N>, N> result;
    for (int64_t y = top; y < top + int64_t{N}; ++y) {
      for (int64_t x = left; x < left + int64_t{N}; ++x) {
        const bool is_inside = y >= 0 && y < height_ && x >= 0 && x < width_;
        result[y - top][x - left] = is_inside ? image + (y * width_ + x) * channels_ : outside;
      }
    }
    return result;
  }

 private:
  float* first_;
  int64_t channels_, height_, width_, down_, across_, count_;
  std::array<int64_t, 2> margin_;
};

using Pixel = std::array<float, most_winograd_channels>;

template <size_t N, Line<4> (*Transform)(const Line<N>&)>
HWY_FLATTEN void transform_tiles(const Tiles& tiles, int64_t first, int64_t count, const Planes& planes) {
  alignas(64) Pixel zeros{};
  const int64_t step = planes.step;
  for (int64_t i = 0; i < count; ++i) {
    const auto pixels = tiles.pixels<N>(first + i, zeros.data());
    float* row = planes.at(0, i);
    for (int64_t c = 0; c < planes.width; c += lanes) {
      transform_square<N, 4, Transform>(
          [&](size_t y, size_t x) HWY_ATTR {
            if (y + 2 >= N && x + 2 >= N) tiles.prefetch_below(pixels[y][x] + c);
            return hn::LoadU(tag, pixels[y][x] + c);
          },
          [&](size_t y, size_t x, Vector value) HWY_ATTR { hn::StoreU(value, tag, row + (y * 4 + x) * step + c); });
    }
  }
}

HWY_FLATTEN void write_tiles(const Planes& products, const Tiles& tiles, int64_t first, int64_t count) {
  alignas(64) Pixel unused;
  const int64_t step = products.step;
  for (int64_t i = 0; i < count; ++i) {
    const auto pixels = tiles.pixels<2>(first + i, unused.data());
    const float* row = products.at(0, i);
    for (int64_t c = 0; c < products.width; c += lanes) {
      transform_square<4, 2, transform_product>([&](size_t y, size_t x)
                                                    HWY_ATTR { return hn::LoadU(tag, row + (y * 4 + x) * step + c); },
                                                [&](size_t y, size_t x, Vector value) HWY_ATTR {
                                                  tiles.prefetch_below(pixels[y][x] + c);
                                                  hn::StoreU(value, tag, pixels[y][x] + c);
                                                });
    }
  }
}

// `taps` is a contiguous [3, 3, in, out], which is turned by half a circle.
HWY_FLATTEN Planes transform_filters(const Tensor& taps) {
  Planes filters(taps.size(2), taps.size(3));
  const int64_t each = taps.size(2) * taps.size(3);
  for (int64_t i = 0; i < each; i += lanes) {
    transform_square<3, 4, transform_filter>(
        [&](size_t y, size_t x) HWY_ATTR { return hn::LoadU(tag, taps.data<float>() + (8 - y * 3 - x) * each + i); },
        [&](int64_t y, int64_t x, Vector value) HWY_ATTR { hn::StoreU(value, tag, filters.at(y * 4 + x) + i); });
  }
  return filters;
}

// So many that both their planes stay in the second cache.
int64_t tiles_at_once(int64_t in, int64_t out) { return std::max<int64_t>(6144 / (in + out) / 8, 1) * 8; }

// Runs `body(worker, first, last)` for ranges of the tiles, with one range for each of `workers`.
void share_out(const Tiles& tiles, int64_t workers, const auto& body) {
  parallel_for(workers, tiles.count() * 4096, [&](int64_t first, int64_t last) HWY_ATTR {
    for (int64_t i = first; i < last; ++i) body(i, tiles.count() * i / workers, tiles.count() * (i + 1) / workers);
  });
}

// It is the convolution of the output's gradient with the turned filters.
void input_gradient(const ConvolutionInputGradient& op) {
  const Shape& shape = op.input_gradient.shape();
  const Tiles input(op.output_gradient, shape, {2 - op.geometry.padding[0], 2 - op.geometry.padding[1]});
  const Tiles output(op.input_gradient, shape);
  const Planes filters = transform_filters(op.weight.permute({2, 3, 0, 1}).clone());
  const int64_t in = op.weight.size(0);
  const int64_t out = filters.width;
  const int64_t most = tiles_at_once(in, out);
  std::vector<std::array<Planes, 2>> rooms;
  rooms.reserve(cpu_threads());
  for (int i = 0; i < cpu_threads(); ++i) rooms.push_back({Planes(most, in), Planes(most, out)});
  share_out(input, std::ssize(rooms), [&](int64_t worker, int64_t first, int64_t last) HWY_ATTR {
    const auto& [inputs, products] = rooms[worker];
    for (; first < last; first += most) {
      const int64_t count = std::min(most, last - first);
      transform_tiles<4, transform_input>(input, first, count, inputs);
      for (int point = 0; point < 16; ++point)
        multiply<false>({count, out, in}, inputs.matrix(point), filters.at(point), products.at(point));
      write_tiles(products, output, first, count);
    }
  });
}

void weight_gradient(const ConvolutionWeightGradient& op) {
  const Tiles input(op.input, op.output_gradient.shape(), op.geometry.padding);
  const Tiles gradient(op.output_gradient, op.output_gradient.shape());
  const int64_t in = op.input.size(1);
  const int64_t out = op.output_gradient.size(1);
  const int64_t most = tiles_at_once(in, out);
  std::vector<std::array<Planes, 3>> rooms;
  rooms.reserve(cpu_threads());
  for (int i = 0; i < cpu_threads(); ++i) rooms.push_back({Planes(most, in), Planes(most, out), Planes(in, out)});
  share_out(input, std::ssize(rooms), [&](int64_t worker, int64_t first, int64_t last) HWY_ATTR {
    const auto& [inputs, gradients, sums] = rooms[worker];
    std::fill_n(sums.first, sums.memory.numel(), 0);
    for (; first < last; first += most) {
      const int64_t count = std::min(most, last - first);
      transform_tiles<4, transform_input>(input, first, count, inputs);
      transform_tiles<2, transform_output_gradient>(gradient, first, count, gradients);
      for (int point = 0; point < 16; ++point)
        multiply<true>({in, out, count}, inputs.matrix(point).flipped(), gradients.at(point), sums.at(point));
    }
  });

  const Tensor taps = Tensor::empty({3, 3, in, out});
  for (int64_t i = 0; i < in * out; i += lanes) {
    transform_square<4, 3, transform_filter_gradient>(
        [&](int64_t y, int64_t x) HWY_ATTR {
          Vector sum = hn::Zero(tag);
          for (const auto& room : rooms) sum += hn::LoadU(tag, room[2].at(y * 4 + x) + i);
          return sum;
        },
        [&](int64_t y, int64_t x, Vector value)
            HWY_ATTR { hn::StoreU(value, tag, taps.data<float>() + (y * 3 + x) * in * out + i); });
  }
  op.weight_gradient.copy_from(taps.permute({3, 2, 0, 1}));
}

}  // namespace
}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_dp {

HWY_EXPORT(input_gradient);
HWY_EXPORT(weight_gradient);

void run_by_winograd(const ConvolutionInputGradient& op) { HWY_DYNAMIC_DISPATCH(input_gradient)(op); }
void run_by_winograd(const ConvolutionWeightGradient& op) { HWY_DYNAMIC_DISPATCH(weight_gradient)(op); }

}  // namespace paddle_dp
#endif
