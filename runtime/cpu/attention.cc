// The reference for a card's fused attention. On the CPU, ops use tiles of products instead.
#include "runtime/cpu/floating_kernel.h"
#include "runtime/kernels/attention_loops.h"

namespace paddle_dp {
namespace {

struct HostFloats {
  explicit HostFloats(const Tensor& x) : first(x.data<float>()) {}
  float operator[](int64_t i) const { return first[i]; }
  void set(int64_t i, float value) const { first[i] = value; }

  float* first;
};

void attend_in_loops(const Attention& op) {
  const AttentionLoops<HostFloats> loops(op);
  for (int64_t row = 0; row < loops.rows; ++row) loops(row);
}

void attention_gradient_in_loops(const AttentionGradient& op) {
  const AttentionGradientLoops<HostFloats> loops(op);
  for (int64_t row = 0; row < loops.rows; ++row) loops(row);
}

const KernelRegistration attention_kernels[] = {
    {DeviceKind::cpu, floating_kernel<Attention, attend_in_loops, attend_in_loops>},
    {DeviceKind::cpu, floating_kernel<AttentionGradient, attention_gradient_in_loops, attention_gradient_in_loops>}};

}  // namespace
}  // namespace paddle_dp
