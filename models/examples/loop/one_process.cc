// Learns which points of the plane lie inside the unit circle.
#include <iostream>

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

  for (int epoch = 0; epoch < 5; ++epoch) {
    for (int64_t first = 0; first < x.size(0); first += 256) {
      optimizer.zero_grad();
      nn::cross_entropy(net(x.slice(0, first, 256)), y.slice(0, first, 256)).backward();
      optimizer.step();
    }
  }

  std::cout << "loss " << nn::cross_entropy(net(x), y).item() << '\n';
  dp::save_safetensors("circle.safetensors", {net.state()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
