// A GAN that learns to draw points on a circle. Both models have batch norm, and share one checkpoint folder.
// Usage: example-gan [EPOCHS]
#include <iostream>

#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

int main(int argc, char** argv) try {
  const int epochs = argc > 1 ? std::stoi(argv[1]) : 5;
  const auto world = dp::Communicator::from_environment({.device = dp::choose_device()});
  dp::Generator rng{/*seed=*/7};
  const nn::Sequential generator{nn::Linear{4, 32, rng, {.bias = false}}, nn::BatchNorm{32}, nn::Tanh{},
                                 nn::Linear{32, 2, rng}};
  const nn::Sequential critic{nn::Linear{2, 32, rng}, nn::Silu{}, nn::Linear{32, 32, rng, {.bias = false}},
                              nn::BatchNorm{32},      nn::Silu{}, nn::Linear{32, 1, rng}};
  generator.to(world.device());
  critic.to(world.device());
  const dp::DataLoader data{
      world, dp::TensorDataset::load("samples.safetensors"), {.global_batch = 64, .shuffle = false}};

  const dp::AdamOptions adam{.learning_rate = 2e-3, .beta1 = 0.5};
  const dp::DataParallel forger{world, generator, dp::Adam{generator.parameters(), adam}};
  const dp::DataParallel judge{world,
                               critic,
                               dp::Adam{critic.parameters(), adam},
                               {.checkpoints = {.folder = "gan"}, .companions = {{"generator", forger}}}};
  while (judge.position().epoch < epochs) {
    for (dp::Step& step : judge.steps(data.epoch(judge.position().epoch))) {
      for (const dp::Batch& part : step.parts()) {
        const dp::Loss real{dp::softplus(-critic(part["on_circle"]))};
        const dp::Loss fake{dp::softplus(critic(generator(part["noise"])))};
        step.backward({{"real", real}, {"fake", fake}});  // It stops at the generator, which `forger` trains.
      }
      step.commit();

      dp::Step second = forger.open_step(step);
      for (const dp::Batch& part : second.parts())
        second.backward(dp::Loss{dp::softplus(-critic(generator(part["noise"])))});
      second.commit();
    }
  }
  judge.save_checkpoint();

  const nn::Sequential both{{"generator", generator}, {"critic", critic}};
  if (world.rank() == 0) dp::save_safetensors("gan.safetensors", {both.state()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
