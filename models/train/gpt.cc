// Trains a GPT from scratch, or fine-tunes one that has GPT-2's form.
#include "models/job/language_model.h"
#include "models/networks/gpt_files.h"
#include "runtime/base/check.h"

namespace dp = paddle_dp;

namespace {

dp::models::Recipe recipe() { return {.optimizer = "adamw", .learning_rate = 1e-3, .batch = 16, .steps = 1000}; }

struct Options {
  dp::models::TextFlags text;
  std::optional<int64_t> context, depth, width, heads;
  bool gpt2 = false;
  dp::models::GptTraining training;
};

// Stored weights bring their own shape. The flags may only agree with it, or shorten the context.
dp::models::GptShape choose_shape(const dp::models::Job& job, const Options& options, const dp::models::TokenFile& file,
                                  const std::optional<dp::models::GptConfig>& config) {
  const auto stored = config ? std::optional(config->shape) : std::nullopt;
  dp::models::GptShape shape = stored.value_or(dp::models::GptShape{.gpt2 = options.gpt2});
  const auto take = [&](const char* flag, std::optional<int64_t> given, int64_t& size) {
    dp::require(!stored || given.value_or(size) == size, "{} is {}, but the weights of {} have {}", flag,
                given.value_or(0), job.start().source, size);
    size = given.value_or(size);
  };
  dp::require(shape.gpt2 || !options.gpt2, "--gpt2 is given, but the weights of {} do not have GPT-2's form",
              job.start().source);
  if (!stored) shape.vocabulary = options.text.vocabulary_for(file);
  take("--vocabulary", options.text.vocabulary, shape.vocabulary);
  take("--depth", options.depth, shape.depth);
  take("--width", options.width, shape.width);
  take("--heads", options.heads, shape.heads);
  if (!stored || options.context > shape.positions) take("--context", options.context, shape.positions);
  if (!stored) shape.hidden_width = 4 * shape.width;
  return shape;
}

void train(dp::models::Job& job, const Options& options) {
  job.follow(recipe());
  const dp::models::TokenFile file = options.text.open(job);
  const auto& weights = job.initial_weights();
  const auto config = weights ? dp::models::stored_gpt_config(job.start().source, *weights) : std::nullopt;
  const dp::models::GptShape shape = choose_shape(job, options, file, config);
  const dp::models::Gpt net{shape, options.training, job.rng()};
  job.prepare(net, {{"architecture", "gpt"}, {"config", config ? config->text : gpt_config(shape)}},
              [&](dp::NamedTensors& tensors) { import_gpt_weights(shape, tensors); });
  const int64_t context = options.context.value_or(std::min(shape.positions, dp::models::GptShape{}.positions));
  train_language_model(job, options.text, file, {net, shape.vocabulary, context},
                       [&] { return export_gpt_weights(shape, net.state()); });
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  dp::models::CommandLine flags{
      "Trains a GPT to predict a text's next byte, or a token file's next id.",
      "paddle-launch --nproc_per_node 2 train-gpt --data plays.txt --sample 300 --prompt ROMEO"};
  options.text.add_to(flags);
  const dp::models::GptShape shape;
  const auto unless_stored = [](int64_t size) { return fmt::format("that of --init, or {}", size); };
  flags.flag("--vocabulary").by_default("that of --init, or 256, or as many as --tokens uses");
  flags.add("--context", options.context, "Tokens in a window")
      .by_default(fmt::format("{}, or that of --init if it is less", shape.positions));
  flags.add("--depth", options.depth, "Blocks").by_default(unless_stored(shape.depth));
  flags.add("--width", options.width, "Numbers for each token").by_default(unless_stored(shape.width));
  flags.add("--heads", options.heads, "Attention heads").by_default(unless_stored(shape.heads));
  flags.add("--gpt2", options.gpt2, "Give a new model GPT-2's form, so that transformers can load it");
  flags.add("--dropout", options.training.dropout, "On the embeddings, and on what each block adds");
  flags.add("--recompute", options.training.recompute, "Save memory by running each block again in backward");
  recipe().show_in(flags);
  return dp::models::Job::run(flags, argc, argv, [&](dp::models::Job& job) { train(job, options); });
}
