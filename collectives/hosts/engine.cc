#include "collectives/hosts/engine.h"

#include "runtime/base/module.h"

namespace paddle_dp {

std::shared_ptr<Engine> open_gloo(const std::string& bind_address) {
  const auto create = PADDLE_DP_MODULE_FUNCTION("gloo", paddle_dp_new_gloo_engine);
  return std::shared_ptr<Engine>(create(bind_address.c_str()));
}

std::shared_ptr<MpiEngine> open_mpi(std::optional<int> communicator, const std::string& interface) {
  const auto create = PADDLE_DP_MODULE_FUNCTION("mpi", paddle_dp_new_mpi_engine);
  return std::shared_ptr<MpiEngine>(create(communicator ? &*communicator : nullptr, interface.c_str()));
}

}  // namespace paddle_dp
