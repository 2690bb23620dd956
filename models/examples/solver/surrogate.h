#pragma once

#include <string>
#include <vector>

#include <mpi.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/nn.h>

namespace dp = paddle_dp;
namespace nn = paddle_dp::nn;

/// A float64 network that stands in for a costly function of one number. It is all that the solver sees of the library,
/// and must be gone before `MPI_Finalize`.
class Surrogate {
 public:
  /// Collective.
  explicit Surrogate(MPI_Comm ranks)
      : net_{make_net(dp::Generator{/*seed=*/7})},
        parallel_{dp::Communicator::from_mpi(MPI_Comm_c2f(ranks)), net_,
                  dp::Adam{net_.parameters(), {.learning_rate = 0.01}}} {}

  /// Collective: one update on the samples of all ranks, each of which may bring any number, or none. Every sample
  /// weighs the same. Returns their mean squared error.
  double learn(const std::vector<int64_t>& ids, const std::vector<double>& inputs, const std::vector<double>& outputs) {
    const dp::Batch own{{{"in", column(inputs)}, {"out", column(outputs)}}, dp::Tensor::from(ids)};
    dp::Step step = parallel_.open_step({own});
    for (const dp::Batch& part : step.parts()) step.backward(nn::mse_loss(net_(part["in"]), part["out"]));
    return step.commit().loss.value();
  }

  /// Needs no other rank.
  std::vector<double> operator()(const std::vector<double>& inputs) const {
    const dp::NoGrad unrecorded;
    return net_(column(inputs)).value().to_vector<double>();
  }

  /// Collective: the weights and the optimizer's state, the same on all ranks and good for any number of them.
  std::string state() const { return parallel_.serialize(); }
  void restore(const std::string& state) { parallel_.restore(state); }

 private:
  static nn::Sequential make_net(dp::Generator rng) {
    nn::Sequential net{nn::Linear{1, 32, rng}, nn::Tanh{}, nn::Linear{32, 32, rng}, nn::Tanh{}, nn::Linear{32, 1, rng}};
    net.to(dp::float64);
    return net;
  }
  static dp::Tensor column(const std::vector<double>& values) {
    return dp::Tensor::from(values, {std::ssize(values), 1});
  }

  nn::Sequential net_;
  dp::DataParallel parallel_;
};
