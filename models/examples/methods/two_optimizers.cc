// Tags some words of each sentence, and finds the sentence's topic. Adagrad trains the sparse table, and AdamW the
// rest. Usage: example-two-optimizers [EPOCHS]
#include <iostream>

#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

struct Tagger : nn::Module {
  explicit Tagger(dp::Generator& rng)
      : words{add_module("words", nn::Embedding{50, 16, rng})},
        tags{add_module("tags", nn::Linear{16, 5, rng})},
        topic{add_module("topic", nn::Linear{16, 2, rng})} {}
  nn::Embedding words;
  nn::Linear tags, topic;
};

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 1 ? std::stoi(argv[1]) : 5;
  const auto world = dp::Communicator::from_environment({.device = dp::choose_device()});
  dp::Generator rng{/*seed=*/7};
  const Tagger net{rng};
  net.to(world.device());
  const dp::DataLoader data{
      world, dp::TensorDataset::load("samples.safetensors"), {.global_batch = 64, .accumulate = 2, .shuffle = false}};

  const dp::Clipping clipping{.global_norm = 0.5};  // Of all the gradients together.
  const dp::Adagrad for_table{net.words.parameters(), {.learning_rate = 0.1, .epsilon = 1e-6, .clipping = clipping}};
  const dp::AdamW for_rest{{net.tags.weight, net.tags.bias, net.topic.weight, net.topic.bias},
                           {.learning_rate = 0.02, .clipping = clipping}};
  // One term is a mean over the tagged words, and the other over the sentences.
  const auto terms = [&](const dp::Variable& vectors, const dp::Batch& part) -> std::vector<dp::LossTerm> {
    return {{"tags", nn::cross_entropy(net.tags(vectors), part["tags"], {.ignored_label = -1})},
            {"topic", nn::cross_entropy(net.topic(dp::mean(vectors, {1})), part["topic"]), /*weight=*/0.5}};
  };
  const dp::Task task{.forward = [&](const dp::Batch& part) { return net.words(part["words"]); }, .terms = terms};
  const dp::Trainer trainer{
      world, net, {for_table, for_rest}, task, {.parallel = {.checkpoints = {.folder = "two-optimizers"}}}};
  trainer.fit(data, {.epochs = epochs});

  const dp::Scores scores = trainer.evaluate(data.epoch(0));
  if (world.rank() != 0) return 0;
  std::cout << trainer.parallel().plan() << '\n';
  std::cout << "loss " << scores.at("loss") << ", of which tags " << scores.at("loss_tags") << '\n';
  dp::save_safetensors("two-optimizers.safetensors", {net.state()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
