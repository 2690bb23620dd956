// Part of the collectives library itself, so that NCCL is loaded only by a group of several GPUs.
#include "collectives/nccl/entry.h"
#include "runtime/base/module.h"

namespace paddle_dp {
namespace {

std::unique_ptr<CardBackend> load_nccl_backend(const CardSetup& setup) {
  void* entry = load_module("nccl", "paddle_dp_nccl_backend");
  return std::unique_ptr<CardBackend>(reinterpret_cast<decltype(&paddle_dp_nccl_backend)>(entry)(setup));
}

[[maybe_unused]] const bool nccl_registered = (register_card_backend(DeviceKind::gpu, load_nccl_backend), true);

}  // namespace
}  // namespace paddle_dp
