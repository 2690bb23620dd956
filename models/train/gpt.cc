// Trains a GPT from scratch, or fine-tunes a published GPT-2 or Llama, and generates text with it.
#include <paddle_dp/gpt.h>
#include <paddle_dp/programs/text/next_token.h>
#include <paddle_dp/programs/text/published.h>

namespace dp = paddle_dp;
namespace models = paddle_dp::models;

namespace {

struct Options {
  models::TextFlags text;
  models::PublishedFlags published;
  std::optional<int64_t> context, depth, width, heads;
  bool gpt2 = false;
};

models::Recipe recipe() { return {.optimizer = "adamw", .learning_rate = 1e-3, .batch = 16, .steps = 1000}; }

// A wider model needs a lower rate. It is 5e-5 for the smallest GPT-2, and about 1e-5 for 7 billion parameters.
models::Recipe fine_tuning_recipe(const dp::LanguageModel& net, const models::TextData& data, bool is_published) {
  models::Recipe tuning = recipe();
  tuning.learning_rate = std::min(5e-5 * 768 / static_cast<double>(net.width()), 3e-4);
  if (!net.adapter_config().empty()) tuning.learning_rate = std::clamp(10 * tuning.learning_rate, 2e-4, 1e-3);
  tuning.clip_norm = 1;
  tuning.schedule = "linear";
  tuning.warms_up = true;
  if (!is_published) return tuning;
  tuning.batch = 8;
  tuning.epochs = data.has_completions() ? 3 : 1;
  tuning.steps.reset();
  return tuning;
}

// A resumed run keeps its recipe, with or without `--init`.
bool is_fine_tuning(models::Job& job) {
  const auto& weights = job.initial_weights();
  const bool tunes = weights && (!job.start().is_restored || weights->metadata.contains("fine_tuning"));
  if (tunes) job.add_to_checkpoints("fine_tuning", "yes");
  return tunes;
}

dp::GptShape new_shape(const Options& options, const models::TextData& data) {
  dp::GptShape shape{.vocabulary = data.vocabulary(), .gpt2 = options.gpt2};
  shape.positions = options.context.value_or(shape.positions);
  shape.depth = options.depth.value_or(shape.depth);
  shape.width = options.width.value_or(shape.width);
  shape.heads = options.heads.value_or(shape.heads);
  shape.hidden_width = 4 * shape.width;
  return shape;
}

// Stored weights bring their own shape. The flags may only agree with it, or shorten the context.
void require_flags_agree(const Options& options, const dp::Pretrained& stored, const dp::LanguageModel& net) {
  const auto compare = [&](const std::string& flag, std::optional<int64_t> given, int64_t size) {
    if (given.value_or(size) == size) return;
    throw dp::InvalidArgument(flag + " is " + std::to_string(*given) + ", but the weights of " + stored.source +
                              " have " + std::to_string(size));
  };
  if (options.gpt2 && stored.type() != "gpt2")
    throw dp::InvalidArgument("--gpt2 is given, but the weights of " + stored.source + " do not have GPT-2's form");
  compare("--vocabulary", options.text.vocabulary, net.vocabulary());
  compare("--depth", options.depth, net.depth());
  compare("--width", options.width, net.width());
  compare("--heads", options.heads, net.heads());
  if (options.context > net.positions()) {
    throw dp::InvalidArgument("--context is " + std::to_string(*options.context) + ", but " + stored.source +
                              " takes at most " + std::to_string(net.positions()) + " tokens");
  }
}

// The forward gives hidden states, so that the loss can make the logits a few at a time.
dp::Task next_token_task(const dp::LanguageModel& net) {
  const auto is_packed = [](const dp::Batch& batch) { return batch.fields.contains("offsets"); };
  return {.forward =
              [=, &net](const dp::Batch& batch) {
                return net.hidden_states(is_packed(batch) ? dp::TokenSequences{batch["tokens"], batch["offsets"]}
                                                          : batch["tokens"]);
              },
          .loss =
              [=, &net](const dp::Variable& hidden, const dp::Batch& batch) {
                const auto of_prompts = is_packed(batch) ? std::optional(dp::ignored_label) : std::nullopt;
                return net.loss(hidden, batch["labels"], of_prompts);
              }};
}

void train(models::Job& job, const Options& options) {
  if (options.published.merges_lora && options.text.data.empty() && options.text.tokens.empty())
    job.take_no_steps_by_default();
  std::optional<dp::Pretrained> stored = models::stored_model(job, options.published);
  const models::TextData data{job, options.text, stored};
  if (!stored) stored = dp::Pretrained{.source = "the new model", .config = new_shape(options, data).config()};
  const dp::Generator rng = job.initial_weights() ? job.rng().without_tensors() : job.rng();
  const auto net = dp::LanguageModel::create(*stored, options.published.model_options(), rng);
  require_flags_agree(options, *stored, *net);
  if (job.first_rank_writes(job.flags().export_to) && net->positions() < dp::LanguageModel::least_exported_positions)
    throw dp::InvalidArgument("--export needs a model with a --context of at least 10");

  if (data.is_bytes()) stored->files.clear();
  const bool is_published = stored->has_tokenizer();
  job.follow(is_fine_tuning(job) ? fine_tuning_recipe(*net, data, is_published) : recipe());
  stored->notes = data.notes();
  stored->notes["architecture"] = "gpt";
  const auto write = models::prepare_published(job, options.published, *stored, *net);

  const int64_t published_context = data.has_completions() ? 1024 : std::min<int64_t>(data.longest_context(), 256);
  const int64_t context =
      options.context.value_or(std::min(net->positions(), is_published ? published_context : dp::GptShape{}.positions));
  models::train_on_text(job, data, options.text.sample,
                        {*net, next_token_task(*net), dp::next_logits_of(*net), net->vocabulary(), context,
                         data.is_bytes() ? context : net->positions(),
                         [&](const auto& path) { net->export_onnx(path); }, write, net->activations_of_token()});
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  models::CommandLine flags{
      "Trains a GPT on a text's bytes or on token ids, or fine-tunes a published GPT-2, Llama, Mistral or Qwen2.\n"
      "With --init, the default rate is 0.0384 / width, at most 3e-4, with a warm-up, a linear schedule and a norm of "
      "1.\n"
      "With LoRA it is ten times that, from 2e-4 to 1e-3.\n"
      "A model with a tokenizer then takes batches of 8, for 1 epoch of a text, or 3 of JSON lines that have a prompt\n"
      "and a completion.",
      "paddle-launch --nproc_per_node 2 train-gpt --init distilgpt2 --data plays.txt --save tuned/ --sample 100"};
  options.text.add_to(flags);
  const dp::GptShape shape;
  const auto unless_stored = [](int64_t size) { return "that of --init, or " + std::to_string(size); };
  flags.flag("--vocabulary").by_default("that of --init, or 256, or as many as --tokens uses");
  flags.add("--context", options.context, "The most tokens in a sample")
      .by_default("64; with a tokenizer 256, and 1024 for completions; at most that of --init");
  flags.add("--depth", options.depth, "Blocks").by_default(unless_stored(shape.depth));
  flags.add("--width", options.width, "Numbers for each token").by_default(unless_stored(shape.width));
  flags.add("--heads", options.heads, "Attention heads").by_default(unless_stored(shape.heads));
  flags.add("--gpt2", options.gpt2, "Give a new model GPT-2's form, so that transformers can load it");
  flags.add("--dropout", options.published.model.dropout, "On the embeddings, and on what each block adds")
      .by_default(0);
  options.published.add_to(flags);
  recipe().show_in(flags);
  return models::Job::run(flags, argc, argv, [&](models::Job& job) { train(job, options); });
}
