#pragma once

#include "tests/executor/toy_problem.h"
#include "tests/support/ranks.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {

using Training = std::function<NamedTensors(const Communicator&)>;

/// The weights that `train` ends with, which must be the same bits on every rank.
inline NamedTensors weights_on(int ranks, const Training& train) {
  std::vector<NamedTensors> of_rank(ranks);
  run_ranks(ranks, [&](const Communicator& world) { of_rank[world.rank()] = train(world); });
  for (const NamedTensors& weights : of_rank) EXPECT_TRUE(is_close(weights, of_rank[0], 0));
  return of_rank[0];
}

inline void expect_same_on_any_ranks(const Training& train, const NamedTensors& expected, double tolerance = 1e-5) {
  for (const int ranks : {1, 2, 3, 5})
    EXPECT_TRUE(is_close(weights_on(ranks, train), expected, tolerance)) << ranks << " ranks";
}

inline void train_epoch(const DataParallel& parallel, const BatchSource& data,
                        const std::function<Loss(const Batch&)>& loss_of) {
  for (Step& step : parallel.steps(data)) {
    for (const Batch& part : step.parts()) step.backward(loss_of(part));
    step.commit();
  }
}

}  // namespace paddle_dp::test
