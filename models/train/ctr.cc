// Click-through prediction with Wide & Deep or DeepFM. Ids are hashed into tables whose gradients are sparse.
#include <paddle_dp/nn.h>

#include "models/ctr/click_job.h"

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

dp::models::Recipe recipe() { return {.optimizer = "adagrad", .learning_rate = 0.05, .batch = 256, .epochs = 3}; }

nn::Sequential perceptron(const dp::models::ModelCard& card, dp::Generator& rng) {
  nn::Sequential layers;
  int64_t inputs = card.schema.fields * card.width + card.schema.numbers;
  for (const int64_t outputs : card.hidden)
    layers.append(nn::Linear{std::exchange(inputs, outputs), outputs, rng, {.activation = dp::Activation::relu}});
  layers.append(nn::Linear{inputs, std::ssize(card.encoding.tasks) + 1, rng});
  return layers;
}

// The sum of the dot products of all pairs of a sample's vectors, in linear time.
dp::Variable pair_interactions(const dp::Variable& vectors) {
  const dp::Variable total = dp::sum(vectors, {1});
  return 0.5 * (dp::sum(total * total, {1}) - dp::sum(vectors * vectors, {1, 2}));
}

struct ClickNetwork : nn::Module {
  ClickNetwork(const dp::models::ModelCard& card, dp::Generator rng)
      : fields(card.schema.fields),
        factorises(card.architecture == "deepfm"),
        wide(add_module("wide",
                        nn::EmbeddingBag{card.encoding.table_rows, 1, dp::BagPooling::sum, rng, {.deviation = 0}})),
        deep(add_module(
            "deep",
            nn::EmbeddingBag{card.encoding.table_rows, card.width, dp::BagPooling::sum, rng, {.deviation = 0.01}})),
        mlp(add_module("mlp", perceptron(card, rng))) {}

  // The logit of a click for each sample.
  dp::Variable operator()(const dp::Batch& batch) const {
    const dp::Variable weights = dp::reshape(wide(batch["rows"], batch["offsets"]), {batch.size(), fields});
    const dp::Variable vectors =
        dp::reshape(deep(batch["rows"], batch["offsets"]), {batch.size(), fields, deep.weight.size(1)});
    dp::Variable outputs = mlp(dp::concat({dp::flatten(vectors), batch["numbers"]}, 1));
    if (outputs.size(1) > 1) outputs = dp::gather(outputs, 1, batch["tasks"].reshape({batch.size(), 1}));
    const dp::Variable logits = dp::sum(weights, {1}) + dp::squeeze(outputs, 1);
    return factorises ? logits + pair_interactions(vectors) : logits;
  }

  int64_t fields;
  bool factorises;
  nn::EmbeddingBag wide, deep;
  nn::Sequential mlp;
};

dp::Loss log_loss(const dp::Variable& logits, const dp::Batch& batch) {
  return nn::binary_cross_entropy_with_logits(logits, batch["labels"]);
}

void train(dp::models::Job& job, const dp::models::ClickFlags& flags) {
  job.follow(recipe());
  const auto clicks = dp::models::ClickJob::open(job, flags);
  const ClickNetwork net{clicks.card, job.rng()};
  job.prepare(net, clicks.card.metadata());

  const dp::Optimizer optimizer = job.optimizer(net, clicks.training ? clicks.training->steps_per_epoch() : 1);
  const dp::Task task{net, log_loss, clicks.metrics};
  const dp::Trainer trainer = job.trainer(net, optimizer, task);
  if (clicks.training) trainer.fit(*clicks.training, job.length());
  job.save(net, trainer.parallel(), task, clicks.training ? clicks.training_in_order->epoch(0) : dp::BatchSource{});
  dp::Scores scores = clicks.data_scores;
  if (clicks.test) scores.merge(trainer.evaluate(clicks.test->epoch(0)));
  job.finish(net, trainer.parallel(), scores, clicks.scored_on);
  if (!clicks.to_predict) return;
  dp::models::write_click_probabilities(trainer, *clicks.to_predict, flags.output);
  job.say("predictions are in " + flags.output);
}

}  // namespace

int main(int argc, char** argv) {
  dp::models::ClickFlags options;
  dp::models::CommandLine flags{
      "Trains a model of clicks on CSV, slot or name:value files.",
      "paddle-launch --nproc_per_node 2 train-ctr --data day1.csv --test day2.csv --label click --numeric price,age"};
  options.add_to(flags);
  recipe().show_in(flags);
  return dp::models::Job::run(flags, argc, argv, [&](dp::models::Job& job) { train(job, options); });
}
