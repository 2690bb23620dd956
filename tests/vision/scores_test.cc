#include <gmock/gmock.h>
#include <paddle_dp/programs/vision/image_scores.h>

#include "tests/vision/train_resnet.h"

namespace paddle_dp::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

TEST_F(TrainResNet, AnEpochsScoreIsThatOfARunThatEndsThereAndLeavesTrainingAlone) {
  const std::string flags = "--data photos --validation 0.3 --size 8 --batch 7 --lr 0.01 --schedule constant ";
  const json scored = train(1, flags + "--steps 5");
  ASSERT_EQ(scored["epochs"].size(), 3);
  EXPECT_EQ(scored["epochs"][0]["loss"], train(1, flags + "--epochs 1")["metrics"]["loss"]);
  EXPECT_EQ(scored["epochs"][2]["steps"], 5);
  EXPECT_EQ(scored["epochs"][2]["loss"], scored["metrics"]["loss"]);

  const json unscored = train(1, flags + "--steps 5 --score-every 0");
  EXPECT_EQ(unscored["epochs"].size(), 0);
  EXPECT_EQ(unscored["weights_digest"], scored["weights_digest"]);
  EXPECT_THAT(launch(1, flags + "--steps 5 --score-every 2").output,
              AllOf(Not(HasSubstr("after epoch 1:")), HasSubstr("after epoch 2:"), HasSubstr("after epoch 3:")));

  const json shared = train(3, flags + "--steps 5");
  for (int epoch = 0; epoch < 3; ++epoch) {
    EXPECT_EQ(shared["epochs"][epoch]["accuracy"], scored["epochs"][epoch]["accuracy"]);
    EXPECT_NEAR(shared["epochs"][epoch]["loss"], scored["epochs"][epoch]["loss"], 1e-3);
  }
}

TEST_F(TrainResNet, EachClassIsScoredAlikeOnAnyNumberOfRanks) {
  add_class("photos/green", 1);
  train(1, "--data photos --size 8 --epochs 30 --save w");
  add_class("held/blue", 2);
  add_class("held/red, dark", 0);
  for (const char* name : {"0.JPG", "1.png"})  // Two blue images among the red.
    std::filesystem::rename(folder.path() / "held/blue" / name,
                            folder.path() / "held/red, dark" / (std::string("b") + name));
  for (const int ranks : {1, 3}) {
    EXPECT_THAT(launch(ranks, "--init w --test held --batch 9").output,
                AllOf(HasSubstr("0.8333       12         10  red, dark"), HasSubstr("1 class(es) have no held-out")));
    const json classes = json::parse(read_file(folder / "report.json"))["classes"];
    EXPECT_EQ(classes[0], json::parse(R"({"name":"blue", "evaluated":8, "correct":8, "predicted":10, "accuracy":1})"));
    EXPECT_TRUE(classes[1]["accuracy"].is_null());
    EXPECT_EQ(classes[2]["correct"], 10);
  }
}

TEST(ClassTable, OfThousandsOfClassesShowsTheWorstFirst) {
  std::vector<models::ClassScore> classes;
  classes.reserve(5000);
  for (int i = 0; i < 5000; ++i) classes.push_back({fmt::format("class\n{}", i), 10, i == 4321 ? 1 : 9, 10});
  const std::string table = models::class_table(classes);
  EXPECT_EQ(std::ranges::count(table, '\n'), 21);
  EXPECT_THAT(table, AllOf(HasSubstr("class\n  0.1000       10         10  class?4321\n"), HasSubstr("20 of 5000")));
}

}  // namespace
}  // namespace paddle_dp::test
