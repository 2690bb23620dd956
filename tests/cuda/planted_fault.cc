// Preloading this library plants a fault that the bands of scripts/check-gpu must find: the CPU's update kernels leave
// out the first half of the parameters, as a card's would if it lost one of its launches.
#include "runtime/kernels/update.h"

namespace paddle_dp {
namespace {

template <class Rule>
KernelRegistration faulty_update() {
  static const auto sound =
      reinterpret_cast<Kernel<Update<Rule>>>(detail::kernel_row<Update<Rule>>()[static_cast<int>(DeviceKind::cpu)]);
  return {DeviceKind::cpu, +[](const Update<Rule>& op, const Stream& stream) {
            sound({{op.targets.begin() + std::ssize(op.targets) / 2, op.targets.end()}}, stream);
          }};
}

const KernelRegistration faulty_updates[] = {faulty_update<rule::Momentum>(), faulty_update<rule::Adagrad>(),
                                             faulty_update<rule::Adam>()};

}  // namespace
}  // namespace paddle_dp
