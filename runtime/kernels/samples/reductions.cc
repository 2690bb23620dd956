#include "runtime/kernels/activation_gradient.h"
#include "runtime/kernels/normalization.h"
#include "runtime/kernels/reduce.h"
#include "runtime/kernels/samples/collection.h"
#include "runtime/kernels/softmax.h"
#include "runtime/kernels/sort.h"

namespace paddle_dp::samples {
namespace {

void add_reduction(Collection& all, Reduction kind, const Tensor& input) {
  const bool finds = kind == Reduction::argmax || kind == Reduction::argmin;
  all.add(Reduce{kind, input, all.random({input.size(0), input.size(2)}, finds ? int64 : wide_type(input.dtype()))},
          1e-4);
}

// Four rows, each with `copies` of four numbers.
Tensor rows_with_edges(int64_t copies = 1) {
  const Tensor rows = Tensor::from<float>(
      {1, NAN, 3, NAN, -INFINITY, -INFINITY, -INFINITY, -INFINITY, 2, INFINITY, 1, INFINITY, 90, -INFINITY, 90, -90},
      {4, 1, 4});
  return rows.broadcast_to({4, copies, 4}).reshape({4, 4 * copies});
}

void add_cross_entropies(Collection& all, const Shape& shape, DType dtype) {
  const auto per_row = [&] { return all.random({shape[0]}, wide_type(dtype), 5, 6); };
  const auto log_sums = [&] { return all.random({shape[0], 2}, wide_type(dtype), 2.5, 3); };
  const Tensor logits = all.random(shape, dtype, -5, 5);
  const int64_t padding = std::min<int64_t>(shape[1] / 2, 11);
  const Tensor labels = all.indices(shape[0], shape[1] - padding);
  labels.slice(0, 1, 1).fill(-100);
  all.add(CrossEntropy{logits, log_sums(), labels, -100, per_row()});
  all.add(CrossEntropy{logits, log_sums(), labels, -100, per_row(), all.random(shape, dtype)});
  all.add(CrossEntropyGradient{logits, log_sums(), labels, -100, per_row(), all.random(shape, dtype)});
  const Tensor padded = logits.clone();
  padded.slice(1, shape[1] - padding, padding).fill(NAN);
  all.add(CrossEntropy{padded, {}, labels, -100, per_row(), padded, 64, padding});
}

void add_layer_norms(Collection& all, const Shape& shape, DType dtype) {
  const DType wide = wide_type(dtype);
  const auto matrix = [&](DType type) { return all.random(shape, type, 1, 5); };
  const auto by_row = [&] { return all.random({shape[0]}, wide, 1, 3); };
  const auto by_column = [&] { return all.random({shape[1]}, wide); };
  for (const bool is_centred : {true, false}) {
    for (const bool has_residual : {false, true}) {
      const Tensor means = is_centred ? all.random({shape[0], 2}, wide, 1, 2) : Tensor();
      const DType of_input = has_residual ? wide : dtype;
      const auto residual = [&](DType type) { return has_residual ? matrix(type) : Tensor(); };
      all.add(LayerNorm{matrix(of_input), by_column(), is_centred ? by_column() : Tensor(), 0.01, matrix(dtype), means,
                        by_row(), residual(dtype), residual(wide)});
      all.add(LayerNormGradient{matrix(of_input), by_column(), means, by_row(), matrix(dtype), matrix(of_input),
                                by_column(), by_column(), residual(wide)},
              1e-4);
    }
  }
}

}  // namespace

void add_reduce_samples(Collection& all) {
  for (const Reduction kind : {Reduction::sum, Reduction::max, Reduction::min, Reduction::argmax, Reduction::argmin}) {
    for (const Shape& shape : {Shape{1, 40000, 1}, Shape{300, 10, 1}, Shape{2, 3000, 37}, Shape{3, 5, 300},
                               Shape{2, 1, 1}, Shape{2, 1100, 24}}) {
      add_reduction(all, kind, all.random(shape, float32));
    }
    for (const DType dtype : {float16, bfloat16, float64, int64}) {
      for (const Shape& shape : {Shape{3, 70, 5}, Shape{3, 72, 1}, Shape{3, 5, 16}})
        add_reduction(all, kind, all.random(shape, dtype));
    }
    for (const int64_t copies : {1, 4}) add_reduction(all, kind, rows_with_edges(copies).reshape({4, 4 * copies, 1}));
  }
  for (const DType dtype : {float32, float16, float64, int64}) {
    add_reduction(all, Reduction::sum, all.random({2, 0, 3}, dtype));
    for (const Shape& shape : {Shape{1, 5000, 1}, Shape{3, 70, 5}, Shape{2, 1, 3}})
      all.add(CumulativeSum{all.random(shape, dtype), all.random(shape, dtype), shape[0] == 3});
  }

  SumSquares squares{{all.random({70000}, float32), all.random({0}, float32), rows_with_edges().slice(0, 2, 1)}, {}};
  for (int i = 0; i < 130; ++i) squares.inputs.push_back(all.random({3 * i}, floating_types[i % 4]));
  squares.output = all.random({std::ssize(squares.inputs)}, float64);
  all.add(squares, 1);  // The CPU squares float32 values in float32.
}

void add_softmax_samples(Collection& all) {
  for (const int64_t copies : {1, 4}) {
    const Tensor edges = rows_with_edges(copies);
    all.add(LogSumExp{edges, all.random({4, 2}, float32)});
    for (const int64_t row : {1, 3}) all.add(Softmax{edges.slice(0, row, 1), all.random({1, 4 * copies}, float32)});
  }
  for (const DType dtype : floating_types) {
    for (const Shape& shape : {Shape{130, 10}, Shape{2, 20000}, Shape{3, 1}, Shape{30, 24}, Shape{3, 1001}}) {
      const Tensor logits = all.random(shape, dtype, -5, 5);
      all.add(LogSumExp{logits, all.random({shape[0], 2}, wide_type(dtype))});
      all.add(Softmax{logits, all.random(shape, dtype), 3});
      all.add(Softmax{logits, logits, 0.5, {15, 2}});
      all.add(SoftmaxGradient{all.random(shape, dtype, 0, 0.1), logits, logits, 0.5});
      add_cross_entropies(all, shape, dtype);
    }
  }
}

void add_activation_gradient_samples(Collection& all) {
  using enum FusedActivation;
  for (const FusedActivation activation : {relu, gelu, gelu_tanh, silu}) {
    for (const DType dtype : floating_types) {
      for (const Shape& shape : {Shape{70, 13}, Shape{1100, 16}}) {
        const auto matrix = [&] { return all.random(shape, dtype); };
        all.add(ActivationGradient{activation, matrix(), matrix(), matrix(), all.random({shape[1]}, wide_type(dtype))},
                1e-4);
      }
    }
  }
}

void add_normalization_samples(Collection& all) {
  for (const DType dtype : floating_types) {
    for (const Shape& shape : {Shape{70, 130}, Shape{5000, 3}, Shape{2, 3000}, Shape{600, 40}})
      add_layer_norms(all, shape, dtype);
    for (const Shape& shape :
         {Shape{1, 70, 130}, Shape{2, 2500, 3}, Shape{1, 2, 3000}, Shape{20, 150, 1}, Shape{2, 1100, 8}}) {
      const auto matrices = [&] { return all.random(shape, dtype, 1, 5); };
      const auto by_column = [&](int64_t count, DType type) { return all.random({count, shape[0], shape[2]}, type); };
      for (const Tensor& factor : {matrices(), Tensor()})
        all.add(ColumnSums{matrices(), by_column(1, float64)[0], factor, by_column(2, float64)});
      all.add(ColumnAffine{matrices(), matrices(), by_column(4, wide_type(dtype)), matrices()});
      all.add(ColumnAffine{matrices(), {}, by_column(3, wide_type(dtype)), matrices()});
    }
  }
}

void add_sort_samples(Collection& all) {
  for (const bool descending : {false, true}) {
    for (const DType dtype : {float32, float64})
      all.add(SortRows{rows_with_edges().to(dtype), all.random({4, 4}, int64), descending});
    for (const DType dtype : {float32, float64, int64}) {
      for (const int64_t count : {1, 7, 300})
        all.add(SortRows{all.random({5, 300}, dtype, -40, 40), all.random({5, count}, int64), descending});
    }
  }
}

}  // namespace paddle_dp::samples
