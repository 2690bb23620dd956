// Part of the collectives library itself, so that NCCL is loaded only by a group of several GPUs.
#include "collectives/nccl/entry.h"
#include "runtime/base/module.h"

namespace paddle_dp {
namespace {

std::unique_ptr<CardBackend> load_nccl_backend(const CardSetup& setup) {
  return std::unique_ptr<CardBackend>(PADDLE_DP_MODULE_FUNCTION("nccl", paddle_dp_nccl_backend)(setup));
}

[[maybe_unused]] const bool nccl_registered = (register_card_backend(DeviceKind::gpu, load_nccl_backend), true);

}  // namespace
}  // namespace paddle_dp
