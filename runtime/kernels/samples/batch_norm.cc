#include "runtime/kernels/batch_norm.h"

#include <cmath>

#include "runtime/kernels/samples/collection.h"

namespace paddle_dp::samples {
namespace {

void add_batch_norm_passes(Collection& all, const Shape& shape, DType dtype) {
  const auto matrix = [&] { return all.random(shape, dtype); };
  const auto by_channel = [&] { return all.random({shape[1]}, wide_type(dtype)); };
  const auto table = [&](int64_t rows) { return all.random({rows, shape[1]}, float64, 1, 2); };
  const auto statistics = [&] { return table(batch_norm::rows_of_statistics); };
  const auto coefficients = [&] { return all.random({3, shape[1]}, wide_type(dtype)); };
  const Tensor input = matrix();
  const Tensor totals = table(batch_norm::rows_of_totals);
  all.add(BatchNormTotals{input, totals.clone()});
  launch(BatchNormTotals{input, totals});
  all.add(BatchNormForward{
      input, matrix(), totals, {}, {}, by_channel(), by_channel(), 0.01, true, statistics(), coefficients(), matrix()});
  all.add(BatchNormForward{input,
                           {},
                           {},
                           table(1)[0],
                           table(1)[0],
                           by_channel(),
                           by_channel(),
                           0.01,
                           false,
                           statistics(),
                           coefficients(),
                           matrix()});
  all.add(BatchNormGradientSums{input, statistics(), coefficients(), matrix(), matrix(), true, matrix(), table(2),
                                by_channel(), by_channel()});
  for (const bool relu : {false, true}) {
    all.add(BatchNormGradientSums{
        input, statistics(), coefficients(), {}, matrix(), relu, {}, table(2), by_channel(), by_channel()});
    all.add(BatchNormInputGradient{input, statistics(), coefficients(), relu ? table(2) : Tensor(), matrix(), relu,
                                   matrix()});
  }
}

}  // namespace

void add_batch_norm_samples(Collection& all) {
  for (const DType dtype : floating_types) add_batch_norm_passes(all, {70, 40}, dtype);
  for (const Shape& shape : {Shape{5000, 3}, Shape{3000, 8}, Shape{150, 1}, Shape{0, 8}})
    add_batch_norm_passes(all, shape, float32);
  for (const DType dtype : {float32, float64}) {
    const Tensor statistics = all.random({batch_norm::rows_of_statistics, 300}, float64, 0.5, 3);
    statistics[batch_norm::mean][7].fill(NAN);
    all.add(BatchNormTracking{statistics, 0.1, all.random({300}, dtype), all.random({300}, dtype)});
  }
}

}  // namespace paddle_dp::samples
