#include <iostream>

#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

int main() try {
  auto world = dp::Communicator::from_environment({.device = dp::choose_device()});  // Alone, a world of one.
  dp::Generator rng{/*seed=*/7};
  nn::Sequential net{nn::Linear{784, 256, rng}, nn::Gelu{}, nn::Linear{256, 10, rng}};
  net.to(world.device());
  dp::AdamW optimizer{net.parameters(), {.learning_rate = 3e-4}};
  dp::DataParallel parallel{world, net, optimizer, {.scaler = dp::LossScaler{}}};  // Starts from rank 0's weights.
  dp::DataLoader data{world, dp::TensorDataset::load("train.safetensors"), {.global_batch = 512}};

  for (int epoch = 0; epoch < 5; ++epoch) {
    dp::Mean epoch_loss;
    for (dp::Step& step : parallel.steps(data.epoch(epoch))) {
      for (const dp::Batch& part : step.parts()) {
        const dp::Autocast half{dp::float16};
        step.backward(nn::cross_entropy(net(part["images"]), part["labels"]));
      }
      epoch_loss.add(step.commit().loss);  // All ranks update or, after an overflow, all skip.
    }
    if (world.rank() == 0) std::cout << "epoch " << epoch << ": loss " << epoch_loss.value() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
