#include "executor/parallel/run_settings.h"

#include <fmt/format.h>
#include <xxhash.h>

namespace paddle_dp {
namespace {

// In float32, because hosts may round the last bit of a schedule's cosine differently.
std::vector<float> group_rates(const Optimizer& optimizer) {
  std::vector<float> numbers;
  for (const Variable& parameter : optimizer.parameters()) {
    const GroupOptions group = optimizer.group_of(parameter);
    numbers.push_back(static_cast<float>(group.learning_rate_factor));
    numbers.push_back(static_cast<float>(group.weight_decay.value_or(0)));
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

NamedValues settings_of(std::span<const Optimizer> optimizers) {
  NamedValues settings{{"the number of optimizers", fmt::to_string(optimizers.size())}};
  for (size_t i = 0; i < optimizers.size(); ++i) {
    const Optimizer& optimizer = optimizers[i];
    const std::string whose = i == 0 ? "" : fmt::format(" of optimizer {}", i + 1);
    const auto& [global_norm, norm, value] = optimizer.clipping();
    const std::vector<float> groups = group_rates(optimizer);
    settings.insert({{i == 0 ? "the optimizer" : "the rule" + whose,
                      fmt::format("{}{}({})", optimizer.is_lazy() ? "lazy " : "", optimizer.rule().name,
                                  fmt::join(optimizer.rule().constants, ", "))},
                     {"the learning rate" + whose, fmt::to_string(static_cast<float>(optimizer.learning_rate()))},
                     {"the first parameter's weight decay" + whose, fmt::to_string(groups.empty() ? 0 : groups[1])},
                     {"the clipping" + whose, fmt::format("{}/{}/{}", global_norm, norm, value)},
                     {"the digest of the parameter groups" + whose, fmt::format("{:016x}", digest_of(groups))}});
  }
  return settings;
}

NamedValues settings_of(const DataParallelOptions& options) {
  const Compression& compression = options.compression;
  NamedValues settings = options.checkpoints.settings;
  settings.insert(
      {{"loss scaling", options.scaler ? describe(options.scaler->options()) : "off"},
       {"bucket_bytes", fmt::to_string(options.bucket_bytes)},
       {"the number of companions", fmt::to_string(options.companions.size())},
       {"the number of sample groups", fmt::to_string(options.shards)},
       {"compare_every", fmt::to_string(options.compare_every)},
       {"sharded_update", options.sharded_update ? fmt::to_string(*options.sharded_update) : "not given"},
       {"shard_parameters", fmt::to_string(options.shard_parameters)},
       {"shard_within_hosts", fmt::to_string(options.shard_within_hosts)},
       {"compression", compression.dtype ? std::string(to_string(*compression.dtype)) : "off"},
       {"DGC", compression.dgc ? describe(*compression.dgc) : "off"},
       {"saving checkpoints", options.checkpoints.folder.empty() ? "off" : "on"},
       {"in_memory", options.checkpoints.in_memory ? fmt::to_string(*options.checkpoints.in_memory) : "not given"},
       {"continuing another run", options.checkpoints.continue_from.empty() ? "off" : "on"}});
  return settings;
}

uint16_t digest_of_rates(std::span<const Optimizer> optimizers) {
  std::vector<float> numbers;
  for (const Optimizer& optimizer : optimizers) {
    std::ranges::copy(group_rates(optimizer), std::back_inserter(numbers));
    const Clipping& clipping = optimizer.clipping();
    for (const double number : {optimizer.learning_rate(), clipping.global_norm, clipping.norm, clipping.value})
      numbers.push_back(static_cast<float>(number));
  }
  return static_cast<uint16_t>(digest_of(numbers));
}

}  // namespace paddle_dp
