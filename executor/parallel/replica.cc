#include "executor/parallel/replica.h"

#include <set>

#include "executor/checkpoint/checkpointer.h"
#include "imperative/autograd/node.h"
#include "imperative/optim/optimizer_state.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {

bool is_sparse_parameter(const Variable& parameter) { return autograd::Access::leaf(parameter).sparse; }

Replica::Replica(const Communicator& callers_world, const nn::Module& module, const Optimizer& its_optimizer,
                 const DataParallelOptions& options)
    : world(callers_world.split(0)),
      model(module),
      optimizer(its_optimizer),
      shards(options.shards),
      own_shards(shards_of_rank(shards, world.rank(), world.size())),
      layers(world, shards == 0 ? module : nn::Module()),
      first_learning_rate(optimizer.state().learning_rate),
      scaler(options.scaler),
      bucket_bytes_(options.bucket_bytes),
      compare_every_(options.compare_every) {
  constexpr int most_shards = 1 << 16;
  require(shards == 0 || (std::has_single_bit(static_cast<unsigned>(shards)) && shards > 0 && shards <= most_shards),
          "a reproducible run needs a power of two of shards, up to {}, not {}", most_shards, shards);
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
  const CheckpointOptions& saving = options.checkpoints;
  if (!saving.folder.empty() || !saving.continue_from.empty())
    checkpoints = std::make_unique<Checkpointer>(*this, saving);
  if (saving.folder.empty()) checkpoints = nullptr;
  refresh_buckets();
}

Replica::~Replica() = default;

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

void Replica::end_step(bool applied) {
  ++steps_taken;
  ++position.step;
  steps_skipped += applied ? 0 : 1;
  if (world.size() == 1) return;
  if (shards > 0 && applied) {
    for (const auto& [name, buffer] : model.named_buffers()) broadcast(world, buffer.value());
  }
  if (compare_every_ > 0 && steps_taken % compare_every_ == 0) digests_.compare_next(world, model, steps_taken);
}

std::string Replica::name_of(const Variable& parameter) const {
  for (const auto& [name, candidate] : model.named_parameters()) {
    if (candidate.is(parameter)) return name;
  }
  return to_string(parameter.value());
}

}  // namespace paddle_dp
