#include "models/job/training_options.h"

#include <climits>

#include <paddle_dp/tensor_cores.h>

#include "executor/state/agreement.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

Optimizer optimizer_named(const Flags& flags, const std::vector<Variable>& parameters) {
  const std::string& name = flags.optimizer;
  const double rate = *flags.learning_rate;
  const double decay = flags.weight_decay.value_or(0);
  if (name == "sgd") return Sgd(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "momentum") return Momentum(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "adagrad")
    return Adagrad(parameters, {.learning_rate = rate,
                                .epsilon = flags.adagrad_epsilon.value_or(AdagradOptions{}.epsilon),
                                .weight_decay = decay});
  if (name == "decayed-adagrad") return DecayedAdagrad(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "rmsprop") return RmsProp(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "lion") return Lion(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "lars") return Lars(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "lamb")
    return Lamb(parameters,
                {.learning_rate = rate, .weight_decay = flags.weight_decay.value_or(LambOptions{}.weight_decay)});
  const AdamOptions options{.learning_rate = rate, .weight_decay = flags.weight_decay, .lazy = name == "lazy-adam"};
  return name == "adamw" ? Optimizer(AdamW(parameters, options)) : Adam(parameters, options);
}

int sample_groups(const Flags& flags) {
  require(flags.reproducible || !flags.shards, "--shards needs --reproducible");
  require(flags.shards <= INT_MAX, "--shards is too large");
  return flags.reproducible ? static_cast<int>(flags.shards.value_or(Flags::default_shards)) : 0;
}

Compression compression_of(const Flags& flags) {
  require(flags.compress == "dgc" || (!flags.dgc_sparsity && !flags.dgc_begin && !flags.dgc_ramp),
          "--dgc-sparsity, --dgc-begin and --dgc-ramp need --compress dgc");
  if (flags.compress == "off") return {};
  if (flags.compress != "dgc") return {flags.compress == "fp16" ? float16 : bfloat16};
  DgcOptions dgc{.begin_step = flags.dgc_begin.value_or(0)};
  dgc.ramp_steps = flags.dgc_ramp.value_or(dgc.ramp_steps);
  const double last = flags.dgc_sparsity.value_or(dgc.sparsity.back());
  std::erase_if(dgc.sparsity, [&](double stage) { return stage >= last; });
  dgc.sparsity.push_back(last);
  return {.dgc = dgc};
}

}  // namespace

Optimizer optimizer_for(const Flags& flags, const std::vector<Variable>& parameters,
                        std::optional<int64_t> steps_per_epoch, bool warms_up) {
  Optimizer optimizer = optimizer_named(flags, parameters);
  optimizer.set_clipping({.global_norm = *flags.clip_norm});
  int64_t steps = flags.steps.value_or(INT64_MAX);
  if (flags.epochs && steps_per_epoch > 0 && *flags.epochs <= steps / *steps_per_epoch)
    steps = *flags.epochs * *steps_per_epoch;
  const bool constant = flags.schedule == "constant";
  require(constant || steps < INT64_MAX, "--schedule {} needs --steps, because an epoch's length is not known",
          flags.schedule);
  const auto schedule = flags.schedule == "cosine" ? cosine_schedule : linear_schedule;
  constexpr int64_t longest_default_warmup = 100;
  const int64_t warmup =
      flags.warmup.value_or(warms_up && !constant ? std::min(steps / 10, longest_default_warmup) : 0);
  optimizer.set_schedule(schedule(std::max(steps, warmup), warmup, constant ? 1 : 0));
  return optimizer;
}

DataLoaderOptions batches_for(const Flags& flags, Device device) {
  // The seed is turned round, so that the data's order and the initial weights draw on different numbers.
  return {*flags.batch,
          flags.accumulate,
          !flags.no_shuffle,
          ~static_cast<uint64_t>(flags.seed),
          /*discard_remainder=*/false,
          /*prefetch=*/device.is_cpu() ? 0 : 2,
          sample_groups(flags)};
}

std::string settle_precision(Flags& flags, const Communicator& world, const StartingPoint& start,
                             CheckpointOptions& checkpoints) {
  constexpr const char* key = "amp";
  const bool all_have_cores =
      std::ranges::min(number_of_each_rank(world, has_bfloat16_cores(world.device()) ? 1 : 0)) == 1;
  if (flags.amp == "auto") {
    // A run that is resumed must not lose precision unasked.
    const auto was_in_bf16 = [&] {
      return start.weights && start.weights->metadata.contains(key) && start.weights->metadata.at(key) == "bf16";
    };
    flags.amp = all_have_cores && (!start.resumes || was_in_bf16()) ? "bf16" : "off";
  }
  checkpoints.metadata[key] = flags.amp;
  const bool uses_tf32 = flags.tf32 && all_have_cores;
  if (uses_tf32) allow_tf32(true);
  const std::string amp = world.device().is_cpu() && flags.amp == "off" ? "" : ", --amp " + flags.amp;
  return amp + (uses_tf32 ? ", TF32" : (flags.tf32 ? ", no TF32 on this device" : ""));
}

std::optional<DType> autocast_for(const Flags& flags) {
  if (flags.amp == "off") return std::nullopt;
  return flags.amp == "fp16" ? float16 : bfloat16;
}

CheckpointOptions checkpoints_for(const Flags& flags) {
  require(!flags.checkpoint_dir.empty() || (!flags.checkpoint_every && !flags.checkpoint_keep),
          "--checkpoint-every and --checkpoint-keep need --checkpoint-dir");
  CheckpointOptions options{
      .folder = flags.checkpoint_dir, .on_signals = true, .continue_from = flags.continue_from, .in_memory = true};
  options.every = flags.checkpoint_every.value_or(options.every);
  options.keep = flags.checkpoint_keep.value_or(options.keep);
  if (!flags.key_file.empty()) options.key = EncryptionKey::load(flags.key_file);
  return options;
}

DataParallelOptions parallel_options_for(const Flags& flags, const CheckpointOptions& checkpoints) {
  DataParallelOptions options{.checkpoints = checkpoints,
                              .shards = sample_groups(flags),
                              .capture = flags.capture == "on",
                              .shard_parameters = flags.shard_parameters,
                              .shard_within_hosts = flags.shard_within_hosts};
  require(!flags.sharded_update || !flags.no_sharded_update, "give --sharded-update or --no-sharded-update, not both");
  if (flags.sharded_update || flags.no_sharded_update) options.sharded_update = flags.sharded_update;
  options.compression = compression_of(flags);
  if (autocast_for(flags) == float16) options.scaler = LossScaler();
  if (flags.loss_scale) options.scaler = LossScaler({.initial_scale = *flags.loss_scale});
  return options;
}

}  // namespace paddle_dp::models
