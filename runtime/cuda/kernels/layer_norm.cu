#include "runtime/cuda/kernels/fold.h"
#include "runtime/cuda/kernels/sum_pair.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp::cuda {
namespace {

// Means and squared deviations are merged as by Chan, Golub and LeVeque. They are those of the differences from the
// row's first value, so that a large mean is not rounded.
template <class T, int Width>
struct NormalizeRows {
  struct Value {
    T count, mean, squares;
  };
  Elements<T> input, branch, weight, bias, sum, output, means, inverse_deviations;
  int64_t width;
  T epsilon;

  template <int Count>
  PADDLE_DP_PORTABLE Pack<T, Count> values(int64_t at) const {
    const auto x = load<Count>(input, at);
    return branch ? x + load<Count>(branch, at) : x;
  }
  PADDLE_DP_PORTABLE T origin(int64_t row) const { return means ? values<1>(row * width)[0] : 0; }

  PADDLE_DP_PORTABLE Value identity() const { return {}; }
  PADDLE_DP_PORTABLE Value combine(Value a, Value b) const {
    if (b.count == 0) return a;
    const T gap = b.mean - a.mean;
    const T share = b.count / (a.count + b.count);
    return {a.count + b.count, a.mean + gap * share, a.squares + b.squares + gap * gap * a.count * share};
  }
  PADDLE_DP_PORTABLE Value term(int64_t row, int64_t pack) const {
    const auto x = values<Width>(row * width + pack * Width) + repeated<Width>(-origin(row));
    Value value{Width, 0, 0};
    for (int k = 0; k < Width; ++k) value.mean += x[k];
    value.mean = means ? value.mean / Width : 0;
    for (int k = 0; k < Width; ++k) value.squares += (x[k] - value.mean) * (x[k] - value.mean);
    return value;
  }
  PADDLE_DP_PORTABLE void finish(int64_t /*row*/, Value /*all*/) const {}
  PADDLE_DP_PORTABLE void spread(int64_t row, Value all, Places packs) const {
    const T inverse = 1 / std::sqrt(all.squares / all.count + epsilon);
    const T mean = origin(row) + all.mean;
    const T remainder = (origin(row) - mean) + all.mean;
    if (packs.first == 0) inverse_deviations.set(row, inverse);
    if (packs.first == 0 && means) means.set(2 * row, mean), means.set(2 * row + 1, remainder);
    for (int64_t j = packs.first * Width; j < packs.end * Width; j += packs.step * Width) {
      auto x = values<Width>(row * width + j);
      if (sum) store(sum, row * width + j, x);
      const auto scale = load<Width>(weight, j), shift = load_or_zeros<Width>(bias, j);
      for (int k = 0; k < Width; ++k) x[k] = ((x[k] - mean) - remainder) * inverse * scale[k] + shift[k];
      store(output, row * width + j, x);
    }
  }
};

bool layer_norm_fits_packs(const LayerNorm& op) {
  return fit_packs(op.input.size(1), {op.input, op.branch, op.weight, op.bias, op.sum, op.output});
}

template <class T, int Width>
void layer_norm(const LayerNorm& op, const Stream& stream) {
  const NormalizeRows<T, Width> rows{op.input,         op.branch,
                                     op.weight,        op.bias,
                                     op.sum,           op.output,
                                     op.means,         op.inverse_deviations,
                                     op.input.size(1), static_cast<T>(op.epsilon)};
  fold_in_blocks(along_rows(op.input, Width), rows, stream);
}

template <class T, int Width>
struct NormalizedRows {
  Elements<T> input, means, inverse_deviations, gradient;
  int64_t width;

  PADDLE_DP_PORTABLE Pack<T, Width> normal(int64_t row, int64_t j) const {
    const T mean = means ? means[2 * row] : 0, remainder = means ? means[2 * row + 1] : 0;
    const T inverse = inverse_deviations[row];
    auto x = load<Width>(input, row * width + j);
    for (int k = 0; k < Width; ++k) x[k] = ((x[k] - mean) - remainder) * inverse;
    return x;
  }
  PADDLE_DP_PORTABLE Pack<T, Width> gradients(int64_t row, int64_t j) const {
    return load<Width>(gradient, row * width + j);
  }
};

template <class T, int Width>
struct LayerNormInputs : Summing<SumPair<T>> {
  NormalizedRows<T, Width> rows;
  Elements<T> weight, residual_gradient, input_gradient;

  PADDLE_DP_PORTABLE SumPair<T> term(int64_t row, int64_t pack) const {
    const int64_t j = pack * Width;
    const auto g = rows.gradients(row, j), normal = rows.normal(row, j), scale = load<Width>(weight, j);
    SumPair<T> sums{};
    for (int k = 0; k < Width; ++k) sums = sums + SumPair<T>{g[k] * scale[k], g[k] * scale[k] * normal[k]};
    return sums;
  }
  PADDLE_DP_PORTABLE void finish(int64_t /*row*/, SumPair<T> /*sums*/) const {}
  PADDLE_DP_PORTABLE void spread(int64_t row, SumPair<T> sums, Places packs) const {
    const T level = rows.means ? sums.plain / static_cast<T>(rows.width) : 0;
    const T slope = sums.products / static_cast<T>(rows.width);
    const T inverse = rows.inverse_deviations[row];
    for (int64_t j = packs.first * Width; j < packs.end * Width; j += packs.step * Width) {
      const auto g = rows.gradients(row, j), normal = rows.normal(row, j), scale = load<Width>(weight, j);
      auto total = load_or_zeros<Width>(residual_gradient, row * rows.width + j);
      for (int k = 0; k < Width; ++k) total[k] += (g[k] * scale[k] - level - normal[k] * slope) * inverse;
      store(input_gradient, row * rows.width + j, total);
    }
  }
};

template <class T, int Width>
struct LayerNormParameters : Summing<Pack<SumPair<T>, Width>> {
  using Value = Pack<SumPair<T>, Width>;
  NormalizedRows<T, Width> rows;
  Elements<T> weight_gradient, bias_gradient;

  PADDLE_DP_PORTABLE Value term(int64_t pack, int64_t row) const {
    const auto g = rows.gradients(row, pack * Width), normal = rows.normal(row, pack * Width);
    Value terms;
    for (int k = 0; k < Width; ++k) terms[k] = {g[k], g[k] * normal[k]};
    return terms;
  }
  PADDLE_DP_PORTABLE void finish(int64_t pack, const Value& sums) const {
    for (int k = 0; k < Width; ++k) {
      bias_gradient.set(pack * Width + k, sums[k].plain);
      weight_gradient.set(pack * Width + k, sums[k].products);
    }
  }
};

bool layer_norm_gradient_fits_packs(const LayerNormGradient& op) {
  return fit_packs(op.input.size(1),
                   {op.input, op.weight, op.output_gradient, op.residual_gradient, op.input_gradient});
}

template <class T, int Width>
void layer_norm_gradient(const LayerNormGradient& op, const Stream& stream) {
  const NormalizedRows<T, Width> rows{op.input, op.means, op.inverse_deviations, op.output_gradient, op.input.size(1)};
  fold_all(along_columns(op.input, Width),
           LayerNormParameters<T, Width>{{}, rows, op.weight_gradient, op.bias_gradient}, stream);
  fold_in_blocks(along_rows(op.input, Width),
                 LayerNormInputs<T, Width>{{}, rows, op.weight, op.residual_gradient, op.input_gradient}, stream);
}

const KernelRegistration layer_norm_kernels[] = {PADDLE_DP_GPU_PACKED_KERNEL(LayerNorm, layer_norm),
                                                 PADDLE_DP_GPU_PACKED_KERNEL(LayerNormGradient, layer_norm_gradient)};

}  // namespace
}  // namespace paddle_dp::cuda
