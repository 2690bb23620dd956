#include <paddle_dp/programs/fingerprint.h>
#include <paddle_dp/programs/text/published.h>

#include "executor/state/agreement.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/core/safetensors_folder.h"

namespace paddle_dp::models {
namespace {

// An adapter's note of the weights that it was trained on.
constexpr const char* adapted_weights = "adapted_weights";

void add_adapter_of_flags(Job& job, const PublishedFlags& flags, Pretrained& stored) {
  const std::filesystem::path folder = flags.adapter;
  const StartingPoint& start = job.start();
  require(!start.is_restored || !stored.adapter_config.empty() || (!flags.lora_rank && folder.empty()),
          "{}: is the checkpoint of a run without LoRA; leave out --lora and --adapter, or give it as --init",
          start.source);
  all_or_none(job.world(), [&] {
    const std::filesystem::path source = start.source;
    require(!folder.empty() || start.is_restored || !exists(source / Pretrained::adapter_files[0]) ||
                files_of_weights(source).empty(),
            "{0}: holds both a model and an adapter; also give --adapter {0}, or move the adapter away", start.source);
  });
  if (folder.empty() && !start.resumes) job.fix("--adapter", "not given");
  if (folder.empty()) return;
  require(start.resumes || !start.is_restored,
          "--adapter cannot be given with --continue-from, which would replace it");
  std::optional<Pretrained> adapted;
  all_or_none(job.world(), [&] {
    adapted = (start.resumes ? Pretrained{.config = stored.config} : stored).with_adapter(folder, job.key());
  });
  const Job::Paths files{folder / Pretrained::adapter_files[0], folder / Pretrained::adapter_files[1]};
  job.reads("--adapter", files);
  // `--adapter a --save a` may be run again with more steps, though `a` has changed by then.
  std::error_code missing;
  const bool saves_over_it =
      number_of_each_rank(job.world(), equivalent(folder, job.flags().save, missing) ? 1 : 0)[0] != 0;
  if (!start.resumes || !saves_over_it) job.fix("--adapter", fingerprint_of_files(files));
  if (start.resumes) return;  // The checkpoint has it.
  const auto trained_on = adapted->notes.find(adapted_weights);
  if (trained_on != adapted->notes.end() && trained_on->second != start.origin && job.world().rank() == 0)
    log_warning("{} was trained on other weights than those of {}, or has been merged into them", flags.adapter,
                start.source);
  stored = *adapted;
}

void require_folder_for_adapter(const Job& job, const PublishedFlags& flags) {
  const std::filesystem::path folder = job.flags().save;
  all_or_none(job.world(), [&] {
    if (job.world().rank() != 0 || folder.empty()) return;
    require(!exists(folder) || is_directory(folder),
            "--save needs a folder for the adapter, but {} is a file; name a folder, or give --merge-lora",
            folder.string());
    require(files_of_weights(folder).empty(),
            "--save would put an adapter beside the whole model in {}; name another folder, or give --merge-lora",
            folder.string());
    require(flags.save_dtype == "fp32", "an adapter is saved in float32; --save-dtype needs --merge-lora");
  });
}

// transformers would add an adapter that it finds beside a model.
void require_no_adapter_beside(const Job& job) {
  const std::filesystem::path folder = job.flags().save;
  all_or_none(job.world(), [&] {
    require(folder.filename() != Pretrained::adapter_files[1], "--save takes an adapter's folder, not its file");
    require(job.world().rank() != 0 || folder.empty() || !exists(folder / Pretrained::adapter_files[0]),
            "--save would put a whole model beside the adapter in {}; name another folder", folder.string());
  });
}

}  // namespace

void PublishedFlags::add_to(CommandLine& command_line) {
  command_line.add("--recompute", model.recompute, "Save memory by running each block again in backward");
  command_line.add("--save-dtype", save_dtype, "The type of the weights in --save", {"fp32", "bf16", "fp16"});
  command_line
      .add("--lora", lora_rank, "Freeze the model, and train LoRA adapters of this rank; --save then gets those")
      .by_default("off");
  command_line.add("--lora-alpha", lora_alpha, "An adapter is scaled by this over its rank").by_default("the rank");
  command_line.add("--lora-targets", lora_targets, "The layers that get adapters, such as q_proj,v_proj", ',')
      .by_default("all linear layers in the blocks");
  command_line.add_input("--adapter", adapter,
                         "Add the LoRA adapter in this folder to --init, to use it or to train it on");
  command_line.add("--merge-lora", merges_lora,
                   "Make --save write a whole model, with the adapter added to its weights");
}

ModelOptions PublishedFlags::model_options() const {
  require(lora_rank || (!lora_alpha && lora_targets.empty()), "--lora-alpha and --lora-targets need --lora");
  ModelOptions options = model;
  if (lora_rank) options.lora = {*lora_rank, lora_alpha, lora_targets};
  return options;
}

std::optional<Pretrained> stored_model(Job& job, const PublishedFlags& flags) {
  require(job.initial_weights() || (!flags.lora_rank && flags.adapter.empty()),
          "LoRA adapts a model that has been trained; give that as --init");
  if (!job.initial_weights()) return std::nullopt;
  const std::filesystem::path source = job.start().source;
  std::optional<Pretrained> stored;
  all_or_none(job.world(), [&] {
    stored = Pretrained::with_weights(source, *job.initial_weights());
    require<FileError>(stored || !exists(source / "tokenizer.json"),
                       "{}: has no config.json; download it with the model", source.string());
  });
  std::vector<std::string> contents;
  Job::Paths files;
  if (stored) contents = {stored->config};
  for (const auto& [name, text] : stored ? stored->files : decltype(stored->files){}) {
    contents.push_back(text);
    files.push_back(weights_file(source).parent_path() / name);
  }
  require_same_on_all_ranks(job.world(),
                            {{"the fingerprint of the model's config and tokenizer", fingerprint_of_words(contents)}});
  job.spares("--init", files);
  if (stored) add_adapter_of_flags(job, flags, *stored);
  require(stored || flags.adapter.empty(), "--adapter needs a model with a config as --init");
  return stored;
}

std::function<void()> prepare_published(Job& job, const PublishedFlags& flags, Pretrained& stored,
                                        const PublishedModel& model) {
  const bool has_adapter = !model.adapter_config().empty();
  require(has_adapter || !flags.merges_lora, "--merge-lora needs --lora or --adapter");
  NamedTensors weights = std::exchange(stored.weights, {});
  stored.config = model.config();
  stored.adapter_config = model.adapter_config();
  if (has_adapter) {
    const Pretrained::Metadata& before = job.initial_weights()->metadata;
    const bool had_adapter = before.contains(adapted_weights) && before.contains("adapter_config");
    stored.notes[adapted_weights] = had_adapter ? before.at(adapted_weights) : job.start().origin;
  }
  job.prepare(model, stored.metadata(), [&](NamedTensors& tensors) {
    if (!weights.empty()) tensors = std::move(weights);
    model.fit_weights(tensors);
  });
  if (has_adapter && !flags.merges_lora && !job.flags().save.ends_with(".safetensors")) {
    require_folder_for_adapter(job, flags);
    return [stored, &model, path = job.flags().save, key = job.key()] { stored.save_adapter(model, path, key); };
  }
  stored.notes.erase(adapted_weights);
  require_no_adapter_beside(job);
  job.saves_beside_weights(stored.replaced_files());
  const std::map<std::string, DType> types{{"fp32", float32}, {"bf16", bfloat16}, {"fp16", float16}};
  return [stored, &model, path = job.flags().save,
          options = SaveOptions{.dtype = types.at(flags.save_dtype), .key = job.key()}] {
    stored.updated(model).save(path, options);
  };
}

}  // namespace paddle_dp::models
