// Part of the collectives library itself, so that NCCL is loaded only by a group of several GPUs.
#include <cstdlib>

#include "collectives/nccl/entry.h"
#include "runtime/base/module.h"
#include "runtime/base/settings.h"

namespace paddle_dp {
namespace {

// NCCL takes its interface from the environment alone. Without the "=", it would take "eth1" to mean eth10 as well.
void tell_nccl_the_interface() {
  if (!settings().interface.empty()) setenv("NCCL_SOCKET_IFNAME", ("=" + settings().interface).c_str(), 1);
}

std::unique_ptr<CardBackend> load_nccl_backend(const CardSetup& setup) {
  [[maybe_unused]] static const bool told = (tell_nccl_the_interface(), true);
  return std::unique_ptr<CardBackend>(PADDLE_DP_MODULE_FUNCTION("nccl", paddle_dp_nccl_backend)(setup));
}

[[maybe_unused]] const bool nccl_registered = (register_card_backend(DeviceKind::gpu, load_nccl_backend), true);

}  // namespace
}  // namespace paddle_dp
