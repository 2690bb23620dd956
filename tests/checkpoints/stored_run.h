#pragma once

#include "tests/executor/toy_problem.h"

namespace paddle_dp::test {

/// The run whose serialised states are in stored/. It has sharded and sparse state or, with `dgc`, residuals.
struct StoredRun {
  StoredRun(const Communicator& its_world, bool dgc)
      : world(its_world),
        parallel(world, net, Adam(net.parameters(), {.learning_rate = 0.05, .lazy = true}),
                 {.compression = {.dgc = dgc ? std::optional(DgcOptions{0, 0, {0.5}, 20}) : std::nullopt}}) {}

  void train_one_epoch() const {
    for (Step& step :
         parallel.steps(DataLoader(world, toy_data(24), {.global_batch = 8}).epoch(parallel.position().epoch))) {
      for (const Batch& part : step.parts()) step.backward(toy_loss(net(part), part));
      step.commit();
    }
  }

  Communicator world;
  ToyNet net;
  DataParallel parallel;
};

}  // namespace paddle_dp::test
