#include <gtest/gtest.h>

#include "tests/models/training_run.h"

namespace paddle_dp::test {
namespace {

TEST(Recipe, MlpReachesItsBand) {
  const nlohmann::json report = train_on(2, {"train-mnist"});
  EXPECT_GE(report["metrics"]["accuracy"], 0.86);
  EXPECT_EQ(report["metrics"]["evaluated"], 10000);
  EXPECT_EQ(report["samples"], 5 * 60000);
}

TEST(Recipe, MlpInFloat16BacksOffFromAHugeScaleAndReachesItsBand) {
  const nlohmann::json report = train_on(2, {"train-mnist", "--amp", "fp16", "--loss-scale", "1073741824"});
  EXPECT_GE(report["metrics"]["accuracy"], 0.86);
  EXPECT_GE(report["skipped_steps"], 5);
  EXPECT_LT(report["loss_scale"], 1 << 25);
}

}  // namespace
}  // namespace paddle_dp::test
