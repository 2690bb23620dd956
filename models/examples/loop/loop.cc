// Learns which points of the plane lie inside the unit circle.
#include <iostream>

#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>
#include <paddle_dp/optim.h>
#include <paddle_dp/safetensors.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

int main() try {
  const dp::Device device = dp::choose_device();
  dp::Generator rng{/*seed=*/7};
  const dp::Tensor x = rng.normal({8192, 2}).to(device);
  const dp::Tensor y = dp::less(dp::sum(x * x, {1}), dp::scalar_like(x, 1)).to(dp::int64);

  const nn::Sequential net{nn::Linear{2, 64, rng}, nn::Gelu{}, nn::Linear{64, 2, rng}};
  net.to(device);
  const dp::AdamW optimizer{net.parameters(), {.learning_rate = 0.01}};
  const auto world = dp::Communicator::from_environment({.device = device});  // Without a launcher, a world of one.
  const dp::DataParallel parallel{world, net, optimizer, {.scaler = dp::LossScaler{}}};
  const dp::DataLoader data{world, dp::TensorDataset{{{"x", x}, {"y", y}}}, {.global_batch = 256}};

  for (int epoch = 0; epoch < 5; ++epoch) {
    for (dp::Step& step : parallel.steps(data.epoch(epoch))) {
      const dp::Autocast half{dp::float16};
      for (const dp::Batch& part : step.parts()) step.backward(nn::cross_entropy(net(part["x"]), part["y"]));
      step.commit();  // All ranks update or, after an overflow, all skip.
    }
  }

  if (world.rank() != 0) return 0;
  std::cout << "loss " << nn::cross_entropy(net(x), y).item() << '\n';
  dp::save_safetensors("circle.safetensors", {net.state()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
