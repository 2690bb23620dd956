// The fused passes of batch norm against separate ops.
#include <gtest/gtest.h>
#include <paddle_dp/nn.h>

#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

// The result, the gradients and the running statistics of one call.
NamedTensors outcome_of_batch_norm(const Shape& shape, bool training, Activation activation, bool has_residual,
                                   bool fused) {
  Generator rng{1};
  const nn::BatchNorm norm(shape[1], {.activation = fused ? activation : Activation::none});
  for (const Variable& part : {norm.weight, norm.bias, norm.running_mean})
    part.value().copy_from(rng.normal({shape[1]}));
  norm.train(training);
  const Variable x = Variable::parameter(rng.normal(shape, 3));
  const Variable residual = Variable::parameter(rng.normal(shape));
  Variable y = norm(x, fused && has_residual ? residual : Variable());
  if (!fused && has_residual) y = y + residual;
  if (!fused && activation == Activation::relu) y = relu(y);
  const std::vector<Variable> gradients = grad(y, {x, norm.weight, norm.bias, residual}, {rng.normal(shape)});
  NamedTensors outcome = norm.state();
  outcome["y"] = y.value();
  for (size_t i = 0; i < gradients.size(); ++i) outcome["gradient " + std::to_string(i)] = gradients[i].value();
  return outcome;
}

TEST(FusedBatchNorm, GivesTheBitsOfASeparateSumAndRelu) {
  for (const Shape& shape : {Shape{3, 35, 4, 5}, Shape{2500, 16}, Shape{7, 1, 9}, Shape{0, 4, 2}}) {
    for (const bool training : {false, true}) {
      for (const auto& [activation, has_residual] :
           {std::pair{Activation::relu, true}, {Activation::relu, false}, {Activation::none, true}}) {
        EXPECT_TRUE(is_close(outcome_of_batch_norm(shape, training, activation, has_residual, true),
                             outcome_of_batch_norm(shape, training, activation, has_residual, false), 0));
      }
    }
  }
}

TEST(FusedBatchNorm, GivesTheSameBitsOnAnyNumberOfThreads) {
  const int threads = cpu_threads();
  const auto outcome_on = [](int count) {
    set_cpu_threads(count);
    return outcome_of_batch_norm({9000, 16}, true, Activation::relu, true, true);
  };
  EXPECT_TRUE(is_close(outcome_on(3), outcome_on(1), 0));
  set_cpu_threads(threads);
}

TEST(FusedBatchNorm, PromotesTypesAsASumDoesButDoesNotBroadcast) {
  const nn::BatchNorm norm(2);
  EXPECT_EQ(norm(Tensor::zeros({3, 2}, bfloat16), Tensor::zeros({3, 2})).dtype(), float32);
  EXPECT_THROW(norm(Tensor::zeros({3, 2}), Tensor::zeros({1, 2})), InvalidArgument);
}

}  // namespace
}  // namespace paddle_dp::test
