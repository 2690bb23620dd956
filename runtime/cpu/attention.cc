// The reference for a card's fused attention. On the CPU, ops use tiles of products instead.
#include "runtime/base/check.h"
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

template <class Primitive, class Loops>
void run_attention_loops(const Primitive& op) {
  const Loops loops(op);
  for (int64_t row = 0; row < loops.rows; ++row) loops(row);
}

template <class Primitive>
void refuse_float64(const Primitive& /*op*/) {
  fail("{}: the primitive takes 16-bit types, not float64", Primitive::name);
}

template <class Primitive, class Loops>
constexpr Kernel<Primitive> kernel_of_loops =
    floating_kernel<Primitive, run_attention_loops<Primitive, Loops>, refuse_float64<Primitive>>;

const KernelRegistration attention_kernels[] = {
    {DeviceKind::cpu, kernel_of_loops<Attention, AttentionLoops<HostFloats>>},
    {DeviceKind::cpu, kernel_of_loops<AttentionGradient, AttentionGradientLoops<HostFloats>>}};

}  // namespace
}  // namespace paddle_dp
