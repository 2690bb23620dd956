#pragma once

#include <paddle_dp/programs/command_line.h>

namespace paddle_dp::models {

/// The flags that all train-* programs share. One that is empty follows the program's recipe.
struct Flags {
  std::optional<int64_t> epochs, steps, batch;
  int64_t accumulate = 1;
  int64_t seed = 0;
  bool no_shuffle = false;
  bool reproducible = false;
  std::optional<int64_t> shards;
  static constexpr int64_t default_shards = 4;

  std::string optimizer;
  std::optional<double> learning_rate, weight_decay, adagrad_epsilon, clip_norm;
  std::string schedule;
  std::optional<int64_t> warmup;

  std::string device = "auto";
  std::optional<int64_t> threads;
  /// A `Job` replaces "auto" by what it has chosen.
  std::string amp = "auto";
  bool tf32 = false;
  std::optional<double> loss_scale;

  bool sharded_update = false, no_sharded_update = false, print_plan = false;
  bool shard_parameters = false, shard_within_hosts = false;
  std::string capture = "on";
  std::string compress = "off";
  std::optional<double> dgc_sparsity;
  std::optional<int64_t> dgc_begin, dgc_ramp;

  std::string init, save, export_to, report;
  std::string trace, tensorboard;
  std::optional<int64_t> tensorboard_every;

  std::string checkpoint_dir, continue_from, key_file;
  std::optional<int64_t> checkpoint_every, checkpoint_keep;

  void add_to(CommandLine& command_line);
};

}  // namespace paddle_dp::models
