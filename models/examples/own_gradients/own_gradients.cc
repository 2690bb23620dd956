// Fits a damped oscillation with derivatives that it works out itself. The gradients travel as float16; the library
// sums them, keeps their scale in range, and updates the program's own array.
#include <array>
#include <cmath>
#include <iostream>

#include <paddle_dp/collectives.h>
#include <paddle_dp/loss_scaler.h>

namespace dp = paddle_dp;

namespace {

constexpr int points = 600;
using Triple = std::array<float, 3>;  // Amplitude, damping and frequency.

double curve(const Triple& p, double t) { return p[0] * std::exp(-p[1] * t) * std::cos(p[2] * t); }

// This rank's terms of the gradient of the mean squared error, times `scale`.
Triple own_gradient(const dp::Communicator& world, const Triple& p, double scale) {
  Triple gradient{};
  for (int i = world.rank(); i < points; i += world.size()) {
    const double t = 4.0 * i / points;
    const double pull = 2 * (curve(p, t) - curve({2, 0.5, 3}, t)) * scale / points;
    gradient[0] += pull * std::exp(-p[1] * t) * std::cos(p[2] * t);
    gradient[1] -= pull * t * curve(p, t);
    gradient[2] -= pull * t * p[0] * std::exp(-p[1] * t) * std::sin(p[2] * t);
  }
  return gradient;
}

}  // namespace

int main() try {
  const auto world = dp::Communicator::from_environment();
  Triple values{1, 1, 2.5};
  const auto parameter = dp::Variable::parameter(dp::Tensor::wrap<float>(values));  // Updates write to `values`.
  const dp::Adam optimizer{{parameter}, {.learning_rate = 0.05}};
  dp::LossScaler scaler{{.initial_scale = 1 << 24}};

  int skipped = 0;
  for (int step = 0; step < 400; ++step) {
    Triple gradient = own_gradient(world, values, scaler.scale());
    const dp::Tensor half = dp::Tensor::wrap<float>(gradient).to(dp::float16);
    dp::all_reduce(world, half);  // An overflow on one rank reaches all, so all skip the same steps.
    parameter.set_gradient(half.to(dp::float32));
    if (!scaler.step(optimizer).applied) ++skipped;
  }
  std::cout.precision(3);
  std::cout << "amplitude " << values[0] << ", damping " << values[1] << ", frequency " << values[2] << "; skipped "
            << skipped << " steps\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
