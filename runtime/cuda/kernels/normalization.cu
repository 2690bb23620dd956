#include "runtime/cuda/kernels/fold.h"
#include "runtime/kernels/functions.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp::cuda {
namespace {

// The sums of some values, and of their products with others.
template <class T>
struct SumPair {
  T plain, products;
  PADDLE_DP_PORTABLE SumPair operator+(SumPair other) const { return {plain + other.plain, products + other.products}; }
};

// Means and squared deviations are merged as by Chan, Golub and LeVeque. They are those of the differences from the
// row's first value, so that a large mean is not rounded.
template <class T>
struct NormalizeRows {
  struct Value {
    T count, mean, squares;
  };
  Elements<T> input, weight, bias, output, means, inverse_deviations;
  int64_t width;
  T epsilon;

  PADDLE_DP_PORTABLE Value identity() const { return {}; }
  PADDLE_DP_PORTABLE Value combine(Value a, Value b) const {
    if (b.count == 0) return a;
    const T gap = b.mean - a.mean;
    const T share = b.count / (a.count + b.count);
    return {a.count + b.count, a.mean + gap * share, a.squares + b.squares + gap * gap * a.count * share};
  }
  PADDLE_DP_PORTABLE T origin(int64_t row) const { return means ? input[row * width] : 0; }
  PADDLE_DP_PORTABLE Value term(int64_t row, int64_t j) const {
    const T x = input[row * width + j];
    return means ? Value{1, x - origin(row), 0} : Value{1, 0, x * x};
  }
  PADDLE_DP_PORTABLE T inverse_deviation(Value all) const { return 1 / std::sqrt(all.squares / all.count + epsilon); }
  PADDLE_DP_PORTABLE T mean(int64_t row, Value all) const { return origin(row) + all.mean; }
  PADDLE_DP_PORTABLE T remainder(int64_t row, Value all) const { return (origin(row) - mean(row, all)) + all.mean; }
  PADDLE_DP_PORTABLE void finish(int64_t row, Value all) const {
    inverse_deviations.set(row, inverse_deviation(all));
    if (!means) return;
    means.set(2 * row, mean(row, all));
    means.set(2 * row + 1, remainder(row, all));
  }
  PADDLE_DP_PORTABLE void spread(int64_t row, int64_t j, Value all) const {
    const T centred = (input[row * width + j] - mean(row, all)) - remainder(row, all);
    output.set(row * width + j, centred * inverse_deviation(all) * weight[j] + (bias ? bias[j] : 0));
  }
};

template <class T>
void layer_norm(const LayerNorm& op, const Stream& stream) {
  const NormalizeRows<T> rows{op.input,         op.weight,
                              op.bias,          op.output,
                              op.means,         op.inverse_deviations,
                              op.input.size(1), static_cast<T>(op.epsilon)};
  fold_in_blocks({op.input.size(0), rows.width, Adjacent::terms}, rows, stream);
}

template <class T>
struct NormalizedRows : Summing<SumPair<T>> {
  Elements<T> input, means, inverse_deviations, gradient;
  int64_t width;

  PADDLE_DP_PORTABLE T normal(int64_t row, int64_t j) const {
    const T x = input[row * width + j];
    return (means ? (x - means[2 * row]) - means[2 * row + 1] : x) * inverse_deviations[row];
  }
  PADDLE_DP_PORTABLE SumPair<T> gradient_terms(int64_t row, int64_t j, T factor) const {
    const T scaled = gradient[row * width + j] * factor;
    return {scaled, scaled * normal(row, j)};
  }
};

template <class T>
struct LayerNormInputs : NormalizedRows<T> {
  Elements<T> weight, input_gradient;

  PADDLE_DP_PORTABLE SumPair<T> term(int64_t row, int64_t j) const { return this->gradient_terms(row, j, weight[j]); }
  PADDLE_DP_PORTABLE void finish(int64_t /*row*/, SumPair<T> /*sums*/) const {}
  PADDLE_DP_PORTABLE void spread(int64_t row, int64_t j, SumPair<T> sums) const {
    const T level = this->means ? sums.plain : 0;
    const T explained = (level + this->normal(row, j) * sums.products) / static_cast<T>(this->width);
    input_gradient.set(row * this->width + j, (term(row, j).plain - explained) * this->inverse_deviations[row]);
  }
};

template <class T>
struct LayerNormParameters : NormalizedRows<T> {
  Elements<T> weight_gradient, bias_gradient;

  PADDLE_DP_PORTABLE SumPair<T> term(int64_t j, int64_t row) const { return this->gradient_terms(row, j, 1); }
  PADDLE_DP_PORTABLE void finish(int64_t j, SumPair<T> sums) const {
    bias_gradient.set(j, sums.plain);
    weight_gradient.set(j, sums.products);
  }
};

template <class T>
void layer_norm_gradient(const LayerNormGradient& op, const Stream& stream) {
  const NormalizedRows<T> rows{{}, op.input, op.means, op.inverse_deviations, op.output_gradient, op.input.size(1)};
  fold_all({rows.width, op.input.size(0), Adjacent::outputs},
           LayerNormParameters<T>{rows, op.weight_gradient, op.bias_gradient}, stream);
  fold_in_blocks({op.input.size(0), rows.width, Adjacent::terms},
                 LayerNormInputs<T>{rows, op.weight, op.input_gradient}, stream);
}

template <class T>
struct SumsOfColumns : Summing<SumPair<double>> {
  Elements<T> input, factor;
  const double* centres;
  double* sums;
  int64_t rows, width, all_columns;

  PADDLE_DP_PORTABLE SumPair<double> term(int64_t column, int64_t row) const {
    const int64_t at = (column / width * rows + row) * width + column % width;
    const double gap = input[at] - centres[column];
    const double value = factor ? factor[at] : gap;
    return {value, value * gap};
  }
  PADDLE_DP_PORTABLE void finish(int64_t column, SumPair<double> total) const {
    sums[column] = total.plain;
    sums[all_columns + column] = total.products;
  }
};

template <class T>
void column_sums_of(const ColumnSums& op, const Stream& stream) {
  const SumsOfColumns<T> columns{{},
                                 op.input,
                                 op.factor,
                                 op.centres.data<double>(),
                                 op.sums.data<double>(),
                                 op.input.size(1),
                                 op.input.size(2),
                                 op.centres.numel()};
  fold_all({columns.all_columns, columns.rows, columns.width == 1 ? Adjacent::terms : Adjacent::outputs}, columns,
           stream);
}

void column_sums(const ColumnSums& op, const Stream& stream) {
  op.input.dtype() == float64 ? column_sums_of<double>(op, stream) : column_sums_of<float>(op, stream);
}

template <class T>
struct TransformColumns {
  Elements<T> input, other, coefficients, output;
  int64_t rows, width, all_columns;
  bool relu;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t j = i / (rows * width) * width + i % width;
    T result = (input[i] - coefficients[j]) * coefficients[all_columns + j] + coefficients[2 * all_columns + j];
    if (other) result += other[i] * coefficients[3 * all_columns + j];
    output.set(i, relu ? fn::Relu{}.apply(result) : result);
  }
};

template <class T>
void column_affine(const ColumnAffine& op, const Stream& stream) {
  const Shape& shape = op.input.shape();
  for_each(op.input.numel(),
           TransformColumns<T>{op.input, op.other, op.coefficients, op.output, shape[1], shape[2], shape[0] * shape[2],
                               op.relu},
           stream);
}

const KernelRegistration normalization_kernels[] = {PADDLE_DP_GPU_KERNEL(LayerNorm, layer_norm),
                                                    PADDLE_DP_GPU_KERNEL(LayerNormGradient, layer_norm_gradient),
                                                    PADDLE_DP_GPU_KERNEL(ColumnAffine, column_affine),
                                                    {DeviceKind::gpu, column_sums}};

}  // namespace
}  // namespace paddle_dp::cuda
