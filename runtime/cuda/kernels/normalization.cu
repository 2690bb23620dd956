// The norms over columns. Those over rows are in layer_norm.cu.
#include "runtime/cuda/kernels/fold.h"
#include "runtime/cuda/kernels/sum_pair.h"
#include "runtime/kernels/normalization.h"

namespace paddle_dp::cuda {
namespace {

template <class T, int Width>
struct SumsOfColumns : Summing<Pack<SumPair<double>, Width>> {
  using Value = Pack<SumPair<double>, Width>;
  Elements<T> input, factor;
  const double* centres;
  double* sums;
  int64_t rows;
  Divisor width;
  int64_t all_columns;

  PADDLE_DP_PORTABLE Value term(int64_t pack, int64_t row) const {
    const int64_t column = pack * Width;
    const int64_t at = (column / width * rows + row) * width + column % width;
    const auto x = load<Width>(input, at), factors = load_or_zeros<Width>(factor, at);
    Value terms;
    for (int k = 0; k < Width; ++k) {
      const double gap = x[k] - centres[column + k];
      const double value = factor ? factors[k] : gap;
      terms[k] = {value, value * gap};
    }
    return terms;
  }
  PADDLE_DP_PORTABLE void finish(int64_t pack, const Value& totals) const {
    for (int k = 0; k < Width; ++k) {
      sums[pack * Width + k] = totals[k].plain;
      sums[all_columns + pack * Width + k] = totals[k].products;
    }
  }
};

template <class T, int Width>
void column_sums_of(const ColumnSums& op, const Stream& stream) {
  const SumsOfColumns<T, Width> columns{{},
                                        op.input,
                                        op.factor,
                                        op.centres.data<double>(),
                                        op.sums.data<double>(),
                                        op.input.size(1),
                                        op.input.size(2),
                                        op.centres.numel()};
  const FoldSize size{columns.all_columns, columns.rows, columns.width == 1 ? Adjacent::terms : Adjacent::outputs};
  fold_all(size.in_packs(Width), columns, stream);
}

void column_sums(const ColumnSums& op, const Stream& stream) {
  if (fit_packs(op.input.size(2), {op.input, op.factor})) return column_sums_of<float, pack_width>(op, stream);
  op.input.dtype() == float64 ? column_sums_of<double, 1>(op, stream) : column_sums_of<float, 1>(op, stream);
}

template <class T, int Width>
struct TransformColumns {
  Elements<T> input, other, coefficients, output;
  Divisor matrix_size, width;
  int64_t all_columns;

  PADDLE_DP_PORTABLE void operator()(int64_t pack) const {
    const int64_t i = pack * Width;
    const int64_t j = i / matrix_size * width + i % width;
    const auto coefficient = [&](int which) { return load<Width>(coefficients, which * all_columns + j); };
    const auto centre = coefficient(0), scale = coefficient(1), shift = coefficient(2);
    auto x = load<Width>(input, i);
    for (int k = 0; k < Width; ++k) x[k] = (x[k] - centre[k]) * scale[k] + shift[k];
    if (other) {
      const auto y = load<Width>(other, i), weight = coefficient(3);
      for (int k = 0; k < Width; ++k) x[k] += y[k] * weight[k];
    }
    store(output, i, x);
  }
};

bool column_affine_fits_packs(const ColumnAffine& op) {
  return fit_packs(op.input.size(2), {op.input, op.other, op.coefficients, op.output});
}

template <class T, int Width>
void column_affine(const ColumnAffine& op, const Stream& stream) {
  const Shape& shape = op.input.shape();
  const TransformColumns<T, Width> columns{
      op.input, op.other, op.coefficients, op.output, shape[1] * shape[2], shape[2], shape[0] * shape[2]};
  for_each(op.input.numel() / Width, columns, stream);
}

const KernelRegistration normalization_kernels[] = {PADDLE_DP_GPU_PACKED_KERNEL(ColumnAffine, column_affine),
                                                    {DeviceKind::gpu, column_sums}};

}  // namespace
}  // namespace paddle_dp::cuda
