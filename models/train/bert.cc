// Fine-tunes a published BERT, RoBERTa, XLM-R, DistilBERT or ERNIE: to classify texts, or to fill in masked words.
#include <paddle_dp/programs/text/encoder_data.h>
#include <paddle_dp/programs/text/published.h>

namespace dp = paddle_dp;
namespace models = paddle_dp::models;

namespace {

struct Options {
  models::EncoderFlags data;
  models::PublishedFlags published;
};

// A larger encoder needs a lower rate: 1e-4 for MiniLM's 6 blocks of 384, and 2.5e-5 for a base model's 12 of 768.
models::Recipe recipe(int64_t depth = 6, int64_t width = 384) {
  const double rate = 1e-4 * 6 * 384 / static_cast<double>(depth * width);
  return {.optimizer = "adamw", .learning_rate = std::min(rate, 1e-4), .batch = 32, .epochs = 1, .warms_up = true};
}

dp::Task classification(const dp::Encoder& net) {
  return {.forward =
              [net](const dp::Batch& batch) {
                return net.class_logits({batch["tokens"], batch["offsets"], batch["types"]});
              },
          .loss = [](const dp::Variable& logits,
                     const dp::Batch& batch) { return dp::nn::cross_entropy(logits, batch["labels"]); },
          .metrics = {std::make_shared<dp::Accuracy>()}};
}

dp::Task masked_tokens(const dp::Encoder& net) {
  return {.forward =
              [net](const dp::Batch& batch) {
                return net.hidden_states({batch["tokens"], batch["offsets"]});
              },
          .loss = [net](const dp::Variable& hidden,
                        const dp::Batch& batch) { return net.masked_token_loss(hidden, batch["labels"]); }};
}

void announce_new_weights(const models::Job& job, const Options& options, const std::vector<std::string>& names) {
  if (names.empty()) return;
  std::string list;
  for (const std::string& name : names) list += ' ' + name;
  if (!options.data.predict.empty() && !job.learns_or_resumes())
    throw dp::InvalidArgument("--predict would use random weights, as nothing is trained and --init lacks" + list);
  job.say("new weights:" + list);
}

void train(models::Job& job, const Options& options) {
  if (options.published.merges_lora && options.data.data.empty()) job.take_no_steps_by_default();
  std::optional<dp::Pretrained> stored = models::stored_model(job, options.published);
  if (!stored) throw dp::InvalidArgument("--init must name the folder of a published encoder, with its config.json");
  const auto data = models::EncoderData::open(job, options.data, *stored);
  const auto net =
      dp::Encoder::create(*stored, data.head, options.published.model_options(), job.rng().without_tensors());
  models::Recipe own_recipe = recipe(net.depth(), net.width());
  if (!net.adapter_config().empty()) own_recipe.learning_rate *= 10;
  if (!data.training) own_recipe.epochs = 0;
  job.follow(own_recipe);
  announce_new_weights(job, options, net.new_weights(stored->weights));
  const auto write = models::prepare_published(job, options.published, *stored, net);

  const dp::Task task = data.head.kind == dp::EncoderHead::Kind::classifier ? classification(net) : masked_tokens(net);
  std::optional<dp::DataLoader> training;
  if (data.training) training.emplace(job.world(), data.training, job.training_batches());
  if (!training || job.only_runs_model()) net.freeze();
  const dp::Trainer trainer = job.trainer(net, job.optimizer(net, training ? training->steps_per_epoch() : 1), task);
  if (training) trainer.fit(*training, job.length());
  job.save(net, trainer.parallel(), task, training ? training->epoch(0) : dp::BatchSource{}, write);

  dp::Scores scores;
  if (data.scored)
    scores = trainer.evaluate(dp::DataLoader{job.world(), data.scored, job.evaluation_batches()}.epoch(0));
  job.finish(net, trainer.parallel(), scores, data.scored_on);
  const auto columns = stored->notes.find("text_columns");
  const bool takes_pairs = columns != stored->notes.end() && columns->second.find('\n') != std::string::npos;
  job.export_model(net, [&](const std::filesystem::path& path) { net.export_onnx(path, takes_pairs); });
  if (data.write_predictions) data.write_predictions(net, task);
}

}  // namespace

int main(int argc, char** argv) {
  Options options;
  models::CommandLine flags{
      "Fine-tunes a published BERT, RoBERTa, XLM-R, DistilBERT or ERNIE to classify texts, or to fill in masked words.",
      "paddle-launch --nproc_per_node 2 train-bert --init minilm --data reviews.csv --test more.csv --save tuned/"};
  options.data.add_to(flags);
  flags.add("--dropout", options.published.model.dropout, "In place of all the model's rates")
      .by_default("the model's own");
  options.published.add_to(flags);
  recipe().show_in(flags);
  flags.flag("--lr").by_default(
      "1e-4 for MiniLM, and less for a larger model: 2.5e-5 for a base one; ten times that with LoRA");
  flags.flag("--warmup").by_default("0, or with a schedule that falls, a tenth of the steps up to 100");
  return models::Job::run(flags, argc, argv, [&](models::Job& job) { train(job, options); });
}
