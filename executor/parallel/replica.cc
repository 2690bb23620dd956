#include "executor/parallel/replica.h"

#include <set>

#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {

bool is_sparse_parameter(const Variable& parameter) { return autograd::Access::leaf(parameter).sparse; }

Replica::Replica(const Communicator& callers_world, const nn::Module& module, const Optimizer& its_optimizer,
                 const DataParallelOptions& options)
    : world(callers_world.split(0)),
      model(module),
      optimizer(its_optimizer),
      layers(world, module),
      scaler(options.scaler),
      bucket_bytes_(options.bucket_bytes) {
  require(options.bucket_bytes > 0, "DataParallel: buckets cannot have {} bytes", options.bucket_bytes);
  std::set<const void*> shared;
  const auto share = [&](const std::string& name, const Tensor& tensor) {
    require(tensor.device() == world.device(),
            "DataParallel: {} is on {}, but this rank trains on {}; call to(world.device())", name, tensor.device(),
            world.device());
    if (shared.insert(tensor.address()).second) broadcast(world, tensor);
  };
  for (const auto& [name, tensor] : model.state()) share(name, tensor);
  for (const Variable& parameter : optimizer.parameters()) share("a parameter", parameter.value());
  refresh_buckets();
}

void Replica::abort(const std::string& reason) const {
  world.abort(reason);
  layers.abort(reason);
}

void Replica::refresh_buckets() {
  std::vector<Variable> dense;
  std::ranges::copy_if(optimizer.parameters(), std::back_inserter(dense), [](const Variable& parameter) {
    return parameter.requires_grad() && !is_sparse_parameter(parameter);
  });
  if (buckets && std::ranges::equal(dense, bucketed_, &Variable::is)) return;
  buckets.emplace(world, dense, bucket_bytes_);
  bucketed_ = std::move(dense);
}

std::string Replica::name_of(const Variable& parameter) const {
  for (const auto& [name, candidate] : model.named_parameters()) {
    if (candidate.is(parameter)) return name;
  }
  return to_string(parameter.value());
}

}  // namespace paddle_dp
