#pragma once

#include <paddle_dp/pretrained.h>
#include <paddle_dp/programs/job.h>

// What the programs share that start from a model's folder, and save one.
namespace paddle_dp::models {

struct PublishedFlags {
  /// Without LoRA, which `model_options` adds.
  ModelOptions model;
  std::string save_dtype = "fp32";
  std::optional<int64_t> lora_rank;
  std::optional<double> lora_alpha;
  std::vector<std::string> lora_targets;
  std::string adapter;
  bool merges_lora = false;

  /// Leaves `--dropout` to the program.
  void add_to(CommandLine& command_line);
  ModelOptions model_options() const;
};

/// Collective: the model of the job's starting point, if that has a config, with any `--adapter`. Throws if the ranks
/// see different files.
std::optional<Pretrained> stored_model(Job& job, const PublishedFlags& flags);

/// Collective: `Job::prepare` for a model that was made from `stored`, whose config, files and notes then go into the
/// checkpoints. It frees the stored weights. Returns the function that `Job::save` takes, which `model` must outlive.
std::function<void()> prepare_published(Job& job, const PublishedFlags& flags, Pretrained& stored,
                                        const PublishedModel& model);

}  // namespace paddle_dp::models
