#include "runtime/cpu/transpose.h"

#include <Eigen/Core>

#include "runtime/cpu/parallel.h"
#include "runtime/kernels/strided.h"

namespace paddle_dp {
namespace {

constexpr int64_t tile_side = 4;

// Both are in Eigen's order: an input's columns are `input_step` apart, and an output's `output_step`.
void transpose_matrix(const float* input, int64_t input_step, float* output, int64_t output_step, int64_t rows,
                      int64_t columns) {
  constexpr int64_t strip = 16;  // A cache line of each column of the output.
  for (int64_t top = 0; top < rows; top += strip) {
    for (int64_t j = 0; j < columns; j += tile_side) {
      for (int64_t i = top; i < std::min(top + strip, rows); i += tile_side) {
        using Step = Eigen::OuterStride<>;
        Eigen::Matrix4f tile = Eigen::Map<const Eigen::Matrix4f, 0, Step>(input + i * input_step + j, Step(input_step));
        tile.transposeInPlace();
        Eigen::Map<Eigen::Matrix4f, 0, Step>(output + j * output_step + i, Step(output_step)) = tile;
      }
    }
  }
}

}  // namespace

bool try_transposing_copy(const Tensor& input, const Tensor& output) {
  if (input.dtype() != float32 || output.dtype() != float32 || output.numel() < 1024) return false;
  const StridedWalk walk(std::array{&output, &input});
  const Shape& sizes = walk.sizes;
  const Shape& to = walk.strides[0];
  const Shape& from = walk.strides[1];
  if (sizes.rank() < 2 || sizes.rank() > 3 || to[0] != 1 || from[1] != 1) return false;
  const int64_t rows = sizes[0] / tile_side * tile_side;
  const int64_t columns = sizes[1] / tile_side * tile_side;
  const bool is_batch = sizes.rank() == 3;
  parallel_for(is_batch ? sizes[2] : 1, sizes[0] * sizes[1], [&](int64_t first, int64_t last) {
    for (int64_t matrix = first; matrix < last; ++matrix) {
      const float* source = input.data<float>() + (is_batch ? matrix * from[2] : 0);
      float* target = output.data<float>() + (is_batch ? matrix * to[2] : 0);
      transpose_matrix(source, from[0], target, to[1], rows, columns);
      for (int64_t j = 0; j < sizes[1]; ++j) {
        for (int64_t i = j < columns ? rows : 0; i < sizes[0]; ++i) target[j * to[1] + i] = source[i * from[0] + j];
      }
    }
  });
  return true;
}

}  // namespace paddle_dp
