// Fits a curve with Adamax, which the library does not have. It gets the sharded update and checkpoints all the same.
// Usage: example-own-optimizer [EPOCHS]
#include <cmath>
#include <iostream>

#include <paddle_dp/nn.h>
#include <paddle_dp/trainer.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

dp::UpdateRule adamax(double beta1 = 0.9, double beta2 = 0.999) {
  const auto apply = [=](const dp::ParameterUpdate& update) {
    const dp::Tensor& mean = update.state[0];
    const dp::Tensor& largest = update.state[1];
    mean.copy_from((beta1 * mean + (1 - beta1) * update.gradient).value());
    largest.copy_from(dp::maximum(beta2 * largest, dp::abs(update.gradient) + 1e-8).value());
    const double rate = update.learning_rate / (1 - std::pow(beta1, update.step));
    update.weight.copy_from((update.weight - rate * mean / largest).value());
  };
  return {.name = "adamax", .state = {"exp_avg", "exp_inf"}, .apply = apply, .constants = {beta1, beta2}};
}

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 1 ? std::stoi(argv[1]) : 5;
  const auto world = dp::Communicator::from_environment({.device = dp::choose_device()});
  dp::Generator rng{/*seed=*/7};
  const nn::Sequential net{nn::Linear{2, 64, rng}, nn::Tanh{}, nn::Linear{64, 2, rng}};
  net.to(world.device());
  const dp::DataLoader data{
      world, dp::TensorDataset::load("samples.safetensors"), {.global_batch = 64, .shuffle = false}};

  const dp::Optimizer optimizer{net.parameters(), adamax(), {.learning_rate = 0.02, .weight_decay = 1e-4}};
  const dp::Task task{
      .forward = [&](const dp::Batch& part) { return net(part["x"]); },
      .loss = [](const dp::Variable& out, const dp::Batch& part) { return nn::mse_loss(out, part["on_circle"]); }};
  const dp::Trainer trainer{world, net, optimizer, task, {.parallel = {.checkpoints = {.folder = "own-optimizer"}}}};
  trainer.fit(data, {.epochs = epochs});

  const double final_loss = trainer.evaluate(data.epoch(0)).at("loss");
  if (world.rank() != 0) return 0;
  std::cout << "loss " << final_loss << '\n';
  dp::save_safetensors("own-optimizer.safetensors", {net.state()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
