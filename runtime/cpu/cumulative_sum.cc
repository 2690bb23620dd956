#include <vector>

#include "runtime/cpu/floating_kernel.h"
#include "runtime/cpu/parallel.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp {
namespace {

template <class T>
void running_sums(const CumulativeSum& op) {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  const int64_t length = op.input.size(1);
  const int64_t inner = op.input.size(2);
  const T* input = op.input.data<T>();
  T* output = op.output.data<T>();
  parallel_for(op.input.size(0), length * inner, [&](int64_t first, int64_t last) {
    std::vector<Total> totals;
    for (int64_t outer = first; outer < last; ++outer) {
      totals.assign(inner, 0);
      for (int64_t i = 0; i < length; ++i) {
        const int64_t at = (outer * length + (op.from_end ? length - 1 - i : i)) * inner;
        for (int64_t j = 0; j < inner; ++j) output[at + j] = static_cast<T>(totals[j] += input[at + j]);
      }
    }
  });
}

void cumulative_sum(const CumulativeSum& op, const Stream& stream) {
  if (op.input.dtype() == int64) return running_sums<int64_t>(op);
  floating_kernel<CumulativeSum, running_sums<float>, running_sums<double>>(op, stream);
}

const KernelRegistration cumulative_sum_kernel{DeviceKind::cpu, cumulative_sum};

}  // namespace
}  // namespace paddle_dp
