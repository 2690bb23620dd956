// A physics-informed network. It solves Poisson's equation on the unit disc, u_xx + u_yy = -5 sin(2x) cos(y), with
// u = sin(2x) cos(y) on the boundary. Usage: example-pinn [EPOCHS]
#include <iostream>

#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

namespace {

dp::Variable column(const dp::Variable& points, int axis) { return dp::slice(points, 1, axis, 1); }

// The exact solution, so that the result can be scored. Training sees it only in the equation and on the boundary.
dp::Variable wave(const dp::Tensor& points) { return dp::sin(2 * column(points, 0)) * dp::cos(column(points, 1)); }

// u_xx + u_yy at each point. A point's output depends on that point alone, so the gradient of the outputs' sum holds
// each point's own derivatives.
dp::Variable laplacian(const nn::Sequential& u, const dp::Tensor& points) {
  const dp::Variable x = dp::Variable::parameter(points);
  const auto derivative = [&](const dp::Variable& y) { return dp::grad(dp::sum(y), {x}, {.create_graph = true})[0]; };
  const dp::Variable slopes = derivative(u(x));
  return column(derivative(column(slopes, 0)), 0) + column(derivative(column(slopes, 1)), 1);
}

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 1 ? std::stoi(argv[1]) : 50;
  const auto world = dp::Communicator::from_environment({.device = dp::choose_device()});
  dp::Generator rng{/*seed=*/7};
  const nn::Sequential u{nn::Linear{2, 32, rng}, nn::Tanh{}, nn::Linear{32, 32, rng}, nn::Tanh{},
                         nn::Linear{32, 1, rng}};
  u.to(world.device());
  const dp::DataLoader data{
      world, dp::TensorDataset::load("samples.safetensors"), {.global_batch = 64, .shuffle = false}};

  const dp::DataParallel parallel{
      world, u, dp::Adam{u.parameters(), {.learning_rate = 0.01}}, {.checkpoints = {.folder = "pinn"}}};
  while (parallel.position().epoch < epochs) {
    for (dp::Step& step : parallel.steps(data.epoch(parallel.position().epoch))) {
      for (const dp::Batch& part : step.parts()) {
        const dp::Tensor& inside = part["in_disc"];
        const dp::Tensor& edge = part["on_circle"];
        step.backward({{"equation", nn::mse_loss(laplacian(u, inside), -5 * wave(inside))},
                       {"boundary", nn::mse_loss(u(edge), wave(edge)), /*weight=*/10}});
      }
      step.commit();
    }
  }
  parallel.save_checkpoint();

  if (world.rank() != 0) return 0;
  const dp::Tensor unseen = rng.uniform({1000, 2}, -0.7, 0.7).to(world.device());
  std::cout << "mean error " << nn::l1_loss(u(unseen), wave(unseen)).item() << '\n';
  dp::save_safetensors("pinn.safetensors", {u.state()});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
