#pragma once

#include <gmock/gmock.h>

#include "tests/models/training_run.h"
#include "tests/text/tiny_models.h"

namespace paddle_dp::test {

class TextJob : public TrainingProgram {
 protected:
  using TrainingProgram::TrainingProgram;

  /// For six steps with these flags: the losses on three ranks, and the bits after a resume on another number.
  void expect_one_answer(const std::string& flags) {
    const std::string job = flags + " --dropout 0.2 --batch 5 --schedule constant --lr 1e-3 --steps ";
    const std::vector<double> alone = train(1, job + "6 --init model")["losses"];
    EXPECT_THAT(train(3, job + "6 --init model --accumulate 2 --recompute")["losses"].get<std::vector<double>>(),
                testing::Pointwise(testing::DoubleNear(1e-4), alone));
    train(2, job + "3 --reproducible --init model --checkpoint-dir ck");
    const nlohmann::json resumed = train(1, job + "6 --reproducible --checkpoint-dir ck");
    EXPECT_EQ(resumed["losses"].size(), 3);
    EXPECT_EQ(resumed["weights_digest"][0], train(2, job + "6 --reproducible --init model")["weights_digest"][0]);
  }
};

}  // namespace paddle_dp::test
