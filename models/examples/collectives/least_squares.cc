// Fits a parabola to points that are spread over the ranks. It uses the collectives alone, on memory of its own.
#include <iostream>
#include <vector>

#include <Eigen/Cholesky>
#include <paddle_dp/collectives.h>

namespace dp = paddle_dp;

int main() try {
  const auto world = dp::Communicator::from_environment();

  std::vector<double> truth(3);
  if (world.rank() == 0) truth = {1, -2, 0.5};
  dp::broadcast(world, dp::Tensor::wrap<double>(truth));  // A view of a vector, an array or a span.

  constexpr int points = 1000;
  Eigen::Matrix3d gram = Eigen::Matrix3d::Zero();
  Eigen::Vector3d moments = Eigen::Vector3d::Zero();
  int64_t own_points = 0;
  for (int i = world.rank(); i < points; i += world.size(), ++own_points) {
    const double x = static_cast<double>(i) / points;
    const Eigen::Vector3d powers{1, x, x * x};
    gram += powers * powers.transpose();
    moments += powers * (truth[0] + truth[1] * x + truth[2] * x * x);
  }

  // A sum works on each element alone, so it does not matter that Eigen stores a matrix by columns.
  const dp::Work work = dp::start_all_reduce(world, dp::Tensor::wrap(gram.data(), {gram.size()}, dp::float64));
  dp::all_reduce(world, dp::Tensor::wrap(moments.data(), {moments.size()}, dp::float64));
  work.wait();

  std::vector<int64_t> shares(world.size());
  dp::all_gather(world, dp::Tensor::wrap(&own_points, {1}, dp::int64), dp::Tensor::wrap<int64_t>(shares));

  const Eigen::Vector3d fit = gram.ldlt().solve(moments);
  std::cout << "coefficients " << fit[0] << ' ' << fit[1] << ' ' << fit[2] << " from points";
  for (const int64_t share : shares) std::cout << ' ' << share;
  std::cout << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
