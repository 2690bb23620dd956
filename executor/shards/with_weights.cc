#include "executor/shards/with_weights.h"

#include "executor/shards/sharded_weights.h"
#include "executor/state/agreement.h"

namespace paddle_dp {
namespace {

thread_local StepExchange* exchange_outside_steps = nullptr;

ShardedWeights* sharded_weights_of(const nn::Module& model) {
  for (const Variable& parameter : model.parameters()) {
    const ShardedWeight* sharded = ShardedWeight::of(parameter.value());
    if (sharded != nullptr) return &sharded->weights();
  }
  return nullptr;
}

}  // namespace

void with_weights(const nn::Module& model, const std::function<void()>& action) {
  StepExchange* const outer = StepExchange::current();
  if (outer != nullptr && outer != exchange_outside_steps) return action();  // A step's end does all that is needed.
  ShardedWeights* const weights = outer == nullptr ? sharded_weights_of(model) : nullptr;
  if (weights != nullptr) weights->meet_between_steps();
  if (outer == nullptr && (weights == nullptr || weights->buffer(0).readable())) return action();

  // A nested call waits for the other ranks too, as its caller may go on to a collective.
  StepExchange& exchange = outer != nullptr ? *outer : weights->exchange();
  StepExchange::current() = exchange_outside_steps = &exchange;
  try {
    action();
    exchange.finish({});
  } catch (const std::exception& error) {
    StepExchange::current() = exchange_outside_steps = outer;
    exchange.world().abort(error.what());
    throw;
  }
  StepExchange::current() = exchange_outside_steps = outer;
}

void with_weights_on_first_rank(const Communicator& world, const nn::Module& model,
                                const std::function<void()>& action) {
  std::exception_ptr failure;
  with_weights(model, [&] {
    try {
      if (world.rank() == 0) action();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
  });
  all_or_none(world, [&] {
    if (failure) std::rethrow_exception(failure);
  });
}

}  // namespace paddle_dp
