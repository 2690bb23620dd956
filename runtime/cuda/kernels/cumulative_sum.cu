// The axis is cut into runs, a lane for each. The runs' totals get their own running sums, by the same method, and each
// lane then starts from the sum of the runs before its own.
#include "runtime/core/allocator.h"
#include "runtime/cuda/kernels/for_each.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp::cuda {
namespace {

template <class T, class Total>
struct SumsOfRuns {
  static constexpr int64_t run_length = 64;
  Elements<T> input, output;  // Without an output, it stores each run's total.
  Total* totals;              // [outer, runs, inner], in the order of summing.
  int64_t length;
  Divisor inner, runs;
  bool from_end;

  PADDLE_DP_PORTABLE void operator()(int64_t lane) const {
    const int64_t run = lane / inner % runs;
    Total sum = output && run > 0 ? totals[lane - inner] : 0;
    for (int64_t i = run * run_length; i < math::min((run + 1) * run_length, length); ++i) {
      const int64_t at = (lane / inner / runs * length + (from_end ? length - 1 - i : i)) * inner + lane % inner;
      sum += input[at];
      if (output) output.set(at, static_cast<T>(sum));
    }
    if (!output) totals[lane] = sum;
  }
};

template <class T, class Total>
void running_sums(const CumulativeSum& op, const Stream& stream) {
  using Runs = SumsOfRuns<T, Total>;
  const Shape shape = op.input.shape().with(1, divide_up(op.input.size(1), Runs::run_length));
  const Tensor totals = scratch(shape, dtype_of<Total>(), stream);
  Runs runs{op.input, {}, totals.data<Total>(), op.input.size(1), shape[2], shape[1], op.from_end};
  if (runs.runs > 1) {
    for_each(totals.numel(), runs, stream);
    running_sums<Total, Total>({totals, totals}, stream);
  }
  runs.output = op.output;
  for_each(totals.numel(), runs, stream);
}

void cumulative_sum(const CumulativeSum& op, const Stream& stream) {
  if (op.input.dtype() == int64) return running_sums<int64_t, int64_t>(op, stream);
  op.input.dtype() == float64 ? running_sums<double, double>(op, stream) : running_sums<float, double>(op, stream);
}

const KernelRegistration cumulative_sum_kernel{DeviceKind::gpu, cumulative_sum};

}  // namespace
}  // namespace paddle_dp::cuda
