#include "runtime/cuda/kernels/fold.h"
#include "runtime/kernels/activation_gradient.h"

namespace paddle_dp::cuda {
namespace {

// The sums of the columns. A fold takes each term once, so `term` can also store it.
template <class T, int Width>
struct ActivatedColumns : Summing<Pack<T, Width>> {
  FusedActivation activation;
  Elements<T> input, output_gradient, input_gradient, bias_gradient;
  int64_t width;

  PADDLE_DP_PORTABLE Pack<T, Width> term(int64_t pack, int64_t row) const {
    const int64_t at = row * width + pack * Width;
    const auto x = load<Width>(input, at);
    auto g = load<Width>(output_gradient, at);
    with_gradient_of(activation, [&](auto gradient) {
      for (int k = 0; k < Width; ++k) g[k] = gradient.apply(x[k], g[k]);
    });
    store(input_gradient, at, g);
    return g;
  }
  PADDLE_DP_PORTABLE void finish(int64_t pack, const Pack<T, Width>& sums) const {
    for (int k = 0; k < Width; ++k) bias_gradient.set(pack * Width + k, sums[k]);
  }
};

bool activation_gradient_fits_packs(const ActivationGradient& op) {
  return fit_packs(op.input.size(1), {op.input, op.output_gradient, op.input_gradient});
}

template <class T, int Width>
void activation_gradient(const ActivationGradient& op, const Stream& stream) {
  const ActivatedColumns<T, Width> columns{
      {}, op.activation, op.input, op.output_gradient, op.input_gradient, op.bias_gradient, op.input.size(1)};
  fold_all(along_columns(op.input, Width), columns, stream);
}

const KernelRegistration activation_gradient_kernel =
    PADDLE_DP_GPU_PACKED_KERNEL(ActivationGradient, activation_gradient);

}  // namespace
}  // namespace paddle_dp::cuda
