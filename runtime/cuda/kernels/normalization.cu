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

// Means and squared deviations are merged as by Chan, Golub and LeVeque, which a large mean does not upset.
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
  PADDLE_DP_PORTABLE Value term(int64_t row, int64_t j) const { return {1, input[row * width + j], 0}; }
  PADDLE_DP_PORTABLE T inverse_deviation(Value all) const { return 1 / std::sqrt(all.squares / all.count + epsilon); }
  PADDLE_DP_PORTABLE void finish(int64_t row, Value all) const {
    means.set(row, all.mean);
    inverse_deviations.set(row, inverse_deviation(all));
  }
  PADDLE_DP_PORTABLE void spread(int64_t row, int64_t j, Value all) const {
    output.set(row * width + j, (input[row * width + j] - all.mean) * inverse_deviation(all) * weight[j] + bias[j]);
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
    return (input[row * width + j] - means[row]) * inverse_deviations[row];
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
    const T explained = (sums.plain + this->normal(row, j) * sums.products) / static_cast<T>(this->width);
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
  Elements<T> a, b;
  double* sums;
  int64_t width;

  PADDLE_DP_PORTABLE SumPair<double> term(int64_t j, int64_t row) const {
    const double value = a[row * width + j];
    return {value, value * b[row * width + j]};
  }
  PADDLE_DP_PORTABLE void finish(int64_t j, SumPair<double> total) const {
    sums[j] = total.plain;
    sums[width + j] = total.products;
  }
};

void column_sums(const ColumnSums& op, const Stream& stream) {
  const FoldSize size{op.a.size(1), op.a.size(0), Adjacent::outputs};
  auto* sums = op.sums.data<double>();
  if (op.a.dtype() == float64) return fold_all(size, SumsOfColumns<double>{{}, op.a, op.b, sums, size.outputs}, stream);
  fold_all(size, SumsOfColumns<float>{{}, op.a, op.b, sums, size.outputs}, stream);
}

template <class T>
struct TransformColumns {
  Elements<T> input, other, coefficients, output;
  int64_t width;
  bool relu;

  PADDLE_DP_PORTABLE void operator()(int64_t i) const {
    const int64_t j = i % width;
    T result = (input[i] - coefficients[j]) * coefficients[width + j] + coefficients[2 * width + j];
    if (other) result += other[i] * coefficients[3 * width + j];
    output.set(i, relu ? fn::Relu{}.apply(result) : result);
  }
};

template <class T>
void column_affine(const ColumnAffine& op, const Stream& stream) {
  for_each(op.input.numel(),
           TransformColumns<T>{op.input, op.other, op.coefficients, op.output, op.input.size(1), op.relu}, stream);
}

const KernelRegistration normalization_kernels[] = {PADDLE_DP_GPU_KERNEL(LayerNorm, layer_norm),
                                                    PADDLE_DP_GPU_KERNEL(LayerNormGradient, layer_norm_gradient),
                                                    PADDLE_DP_GPU_KERNEL(ColumnAffine, column_affine),
                                                    {DeviceKind::gpu, column_sums}};

}  // namespace
}  // namespace paddle_dp::cuda
