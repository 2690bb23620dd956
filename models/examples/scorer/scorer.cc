// Scores points with the weights that ../loop saves. It has no communicator, and does not link the collectives.
#include <iostream>
#include <vector>

#include <paddle_dp/nn.h>
#include <paddle_dp/safetensors.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

int main(int argc, char** argv) try {
  if (argc != 2 || argv[1][0] == '-')
    throw std::invalid_argument("usage: echo 0.3 -0.4 | example-scorer circle.safetensors");
  dp::Generator rng{0};
  const nn::Sequential net{nn::Linear{2, 64, rng}, nn::Gelu{}, nn::Linear{64, 2, rng}};
  net.load_state(dp::load_safetensors(argv[1]).tensors);
  net.eval();

  std::vector<float> numbers;
  for (float number = 0; std::cin >> number;) numbers.push_back(number);
  if (!std::cin.eof() || numbers.size() % 2 != 0) throw std::invalid_argument("the input must be pairs of numbers");

  const dp::NoGrad unrecorded;
  const dp::Tensor points = dp::Tensor::from(numbers, {std::ssize(numbers) / 2, 2});
  const dp::Tensor inside = dp::softmax(net(points)).value().slice(1, 1, 1);
  for (const double probability : inside.to_vector<double>()) std::cout << probability << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
