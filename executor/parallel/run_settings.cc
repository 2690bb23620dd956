#include "executor/parallel/run_settings.h"

#include <fmt/format.h>
#include <xxhash.h>

#include "imperative/optim/optimizer_state.h"

namespace paddle_dp {
namespace {

// In float32, because hosts may round the last bit of a schedule's cosine differently.
std::vector<float> group_rates(const Optimizer::State& state) {
  std::vector<float> numbers;
  for (const OptimizerSlot& slot : state.slots) {
    numbers.push_back(static_cast<float>(slot.group.learning_rate_factor));
    numbers.push_back(static_cast<float>(slot.group.weight_decay.value_or(state.weight_decay)));
  }
  return numbers;
}

uint64_t digest_of(const std::vector<float>& numbers) {
  return XXH3_64bits(numbers.data(), numbers.size() * sizeof(float));
}

std::string describe(const LossScalerOptions& scaler) {
  return fmt::format("{}/{}/{}/{}/{}/{}/{}", scaler.initial_scale, scaler.growth, scaler.growth_interval,
                     scaler.backoff, scaler.min_scale, scaler.max_scale, scaler.patience);
}

std::string describe(const DgcOptions& dgc) {
  return fmt::format("from step {}, ramp {}, sparsity {}, at least {} elements", dgc.begin_step, dgc.ramp_steps,
                     fmt::join(dgc.sparsity, "/"), dgc.fewest_elements);
}

}  // namespace

NamedValues settings_of(const Optimizer& optimizer) {
  const Optimizer::State& state = optimizer.state();
  const auto& [global_norm, norm, value] = state.clipping;
  return {{"the optimizer",
           fmt::format("{}{}({})", state.lazy ? "lazy " : "", state.rule.name, fmt::join(state.rule.constants, ", "))},
          {"the learning rate", fmt::to_string(static_cast<float>(state.scheduled_rate()))},
          {"the weight decay", fmt::to_string(state.weight_decay)},
          {"the clipping", fmt::format("{}/{}/{}", global_norm, norm, value)},
          {"the digest of the parameter groups", fmt::format("{:016x}", digest_of(group_rates(state)))}};
}

NamedValues settings_of(const DataParallelOptions& options) {
  const Compression& compression = options.compression;
  NamedValues settings = options.checkpoints.settings;
  settings.insert({{"loss scaling", options.scaler ? describe(options.scaler->options()) : "off"},
                   {"bucket_bytes", fmt::to_string(options.bucket_bytes)},
                   {"the number of shards", fmt::to_string(options.shards)},
                   {"compare_every", fmt::to_string(options.compare_every)},
                   {"sharded_update", fmt::to_string(options.sharded_update)},
                   {"compression", compression.dtype ? std::string(to_string(*compression.dtype)) : "off"},
                   {"DGC", compression.dgc ? describe(*compression.dgc) : "off"},
                   {"saving checkpoints", options.checkpoints.folder.empty() ? "off" : "on"},
                   {"continuing another run", options.checkpoints.continue_from.empty() ? "off" : "on"}});
  return settings;
}

uint16_t digest_of_rates(const Optimizer& optimizer) {
  const Optimizer::State& state = optimizer.state();
  std::vector<float> numbers = group_rates(state);
  for (const double number :
       {state.scheduled_rate(), state.clipping.global_norm, state.clipping.norm, state.clipping.value})
    numbers.push_back(static_cast<float>(number));
  return static_cast<uint16_t>(digest_of(numbers));
}

}  // namespace paddle_dp
