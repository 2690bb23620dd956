#include <paddle_dp/programs/fingerprint.h>
#include <paddle_dp/programs/text/published.h>

#include "executor/state/agreement.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {

void PublishedFlags::add_to(CommandLine& command_line) {
  command_line.add("--recompute", model.recompute, "Save memory by running each block again in backward");
  command_line.add("--save-dtype", save_dtype, "The type of the weights in --save", {"fp32", "bf16", "fp16"});
}

std::optional<Pretrained> stored_model(const Job& job) {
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
  return stored;
}

std::function<void()> prepare_published(Job& job, const PublishedFlags& flags, Pretrained& stored,
                                        const PublishedModel& model) {
  stored.weights.clear();
  stored.config = model.config();
  job.prepare(model, stored.metadata(), [&](NamedTensors& tensors) { model.adapt_weights(tensors); });
  empty_cache(cpu);  // Of the weights as they were read.
  job.saves_beside_weights(stored.replaced_files());
  const std::map<std::string, DType> types{{"fp32", float32}, {"bf16", bfloat16}, {"fp16", float16}};
  return [stored, &model, path = job.flags().save,
          options = SaveOptions{.dtype = types.at(flags.save_dtype), .key = job.key()}] {
    stored.updated(model).save(path, options);
  };
}

}  // namespace paddle_dp::models
