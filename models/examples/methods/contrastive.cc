// Learns to match each point with its shaken copy, among those of all ranks, as CLIP and SimCLR do.
// Usage: example-contrastive [EPOCHS]
#include <iostream>

#include <paddle_dp/differentiable.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

int main(int argc, char** argv) try {
  const int epochs = argc > 1 ? std::stoi(argv[1]) : 5;
  const auto world = dp::Communicator::from_environment({.device = dp::choose_device()});
  dp::Generator rng{/*seed=*/7};
  const nn::Sequential encoder{nn::Linear{2, 32, rng}, nn::Gelu{}, nn::Linear{32, 8, rng}};
  encoder.to(world.device());
  const dp::DataLoader data{
      world, dp::TensorDataset::load("samples.safetensors"), {.global_batch = 64, .shuffle = false}};

  const auto encode = [&](const dp::Tensor& points) {
    const dp::Variable vectors = encoder(points);
    return vectors / dp::sqrt(dp::sum(vectors * vectors, {1}, true));
  };
  const auto loss = [&](const dp::Variable& queries, const dp::Batch& part) {
    const dp::Variable keys = dp::differentiable::all_gather(world, encode(part["shaken_x"]));
    const dp::Tensor labels = dp::differentiable::gathered_positions(world, queries);
    return nn::cross_entropy(dp::linear(queries, keys) / /*temperature*/ 0.1, labels);
  };
  const dp::Task task{.forward = [&](const dp::Batch& part) { return encode(part["x"]); }, .loss = loss};
  const dp::Trainer trainer{world,
                            encoder,
                            dp::AdamW{encoder.parameters(), {.learning_rate = 0.01}},
                            task,
                            {.parallel = {.checkpoints = {.folder = "contrastive"}}}};
  trainer.fit(data, {.epochs = epochs});

  const double final_loss = trainer.evaluate(data.epoch(0)).at("loss");
  if (world.rank() != 0) return 0;
  std::cout << "loss " << final_loss << '\n';
  dp::save_safetensors("contrastive.safetensors", {encoder.state()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
