#include <gmock/gmock.h>
#include <paddle_dp/programs/vision/image_set.h>
#include <paddle_dp/programs/vision/resnet.h>

#include "models/vision/image_recipe.h"
#include "tests/vision/train_resnet.h"

namespace paddle_dp::test {
namespace {

using models::ImageRegime;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

TEST(ImageRecipe, AnEpochNeverEndsInATinyBatch) {
  for (int64_t images = 2; images < 20'000; ++images) {
    const int64_t batch = models::image_recipe(ImageRegime::fine_tuning, {images}, {}).batch;
    ASSERT_THAT(batch, testing::AllOf(testing::Ge(8), testing::Le(128))) << images;
    ASSERT_GE(2 * ((images - 1) % batch + 1), std::min(batch, images)) << images;
  }
}

TEST(ImageRecipe, MoreImagesGetLargerBatchesAndFewerEpochs) {
  const auto batch_and_epochs = [](int64_t images) {
    const models::Recipe recipe = models::image_recipe(ImageRegime::fine_tuning, {images}, {});
    return std::pair<int, int>(recipe.batch, recipe.epochs.value_or(0));
  };
  EXPECT_EQ(batch_and_epochs(160), std::pair(16, 10));
  EXPECT_EQ(batch_and_epochs(3200), std::pair(32, 4));
  EXPECT_EQ(batch_and_epochs(128'000), std::pair(128, 1));
}

TEST_F(TrainResNet, ASmallFolderIsLearntWithoutFlagsByOneRecipeOnAnyNumberOfRanks) {
  const json base = train(1, "--data photos --size 8 --save base");
  EXPECT_EQ(base["recipe"]["name"], "small-folder");
  EXPECT_EQ(base["metrics"]["accuracy"], 1);
  EXPECT_LT(base["metrics"]["loss"], 0.1);

  add_class("photos/green", 1);
  const json tuned = train(1, "--data photos --init base");
  EXPECT_EQ(tuned["recipe"], json::parse(R"({"name": "transfer", "optimizer": "adamw", "lr": 0.001, "head_lr": 0.01,
                                             "batch": 16, "epochs": 10})"));
  EXPECT_EQ(tuned["steps"], 20);
  EXPECT_THAT(
      launch(3, "--data photos --init base").output,
      HasSubstr("transfer recipe; training with --optimizer adamw --lr 0.001 --head-lr 0.01 --batch 16 --epochs 10\n"));
}

TEST_F(TrainResNet, ALargeFolderKeepsTheStandardRecipe) {
  for (int i = 20; i < 10'000; ++i)
    create_hard_link(folder.path() / "photos/blue/1.png", folder.path() / fmt::format("photos/blue/{}.png", i));
  const std::string flags = "--data photos --validation 0 --size 2 --steps 1";
  EXPECT_EQ(train(1, flags)["recipe"],
            json::parse(R"({"name": "standard", "optimizer": "momentum", "lr": 0.1, "head_lr": 0.1,
                            "batch": 128, "steps": 1})"));
  remove(folder.path() / "photos/blue/20.png");
  EXPECT_EQ(train(1, flags)["recipe"]["name"], "small-folder");
}

TEST_F(TrainResNet, FlagsBeatTheRecipeAndTheRateFollowsTheOptimizer) {
  train(1, "--data photos --size 8 --steps 1 --save base");
  const std::string flags = "--data photos --init base --epochs 1 ";
  const json given = train(1, flags + "--optimizer momentum --batch 5");
  EXPECT_EQ(given["recipe"]["lr"], 0.01);
  EXPECT_EQ(given["steps"], 4);
  EXPECT_EQ(train(1, flags + "--accumulate 18")["steps"], 1);
  EXPECT_THAT(launch(1, flags + "--lr 0.01").output, HasSubstr("--lr 0.01 is high for adamw"));
  EXPECT_THAT(launch(1, flags + "--lr 0.002").output, testing::AllOf(HasSubstr("--lr 0.002"), Not(HasSubstr("high"))));
}

// Adam's first step moves a weight by the learning rate, whatever its gradient.
TEST_F(TrainResNet, OnlyANewHeadLearnsFasterAndOnlyUnlessARateIsGiven) {
  train(1, "--data photos --size 8 --steps 1 --save base");
  const auto expect_rates = [&](const std::string& flags, double backbone, double head) {
    train(1, "--data photos --init base --steps 1 --save moved " + flags);
    const auto moved = [&](const std::string& name) {
      const auto first = [&](const char* file) {
        return load_safetensors(folder / file).tensors.at(name).to_vector<float>()[0];
      };
      return std::abs(first("moved") - first("base"));
    };
    EXPECT_NEAR(moved("bn1.bias"), backbone, backbone / 20) << flags;
    EXPECT_NEAR(moved("fc.bias"), head, head / 20) << flags;
  };
  expect_rates("", 1e-3, 1e-3);
  expect_rates("--freeze-backbone", 0, 1e-2);
  add_class("photos/green", 1);
  expect_rates("", 1e-3, 1e-2);
  expect_rates("--lr 2e-3", 2e-3, 2e-3);
  expect_rates("--lr 2e-3 --head-lr 5e-3", 2e-3, 5e-3);
  EXPECT_THAT(refusal(1, "--data photos --lr 0 --head-lr 0.1"), HasSubstr("give --freeze-backbone"));
}

TEST_F(TrainResNet, AResumeKeepsItsRecipeWithOrWithoutInit) {
  train(1, "--data photos --size 8 --steps 1 --save base");
  add_class("photos/green", 1);
  for (const std::string start : {"--size=8", "--init=base"}) {
    const std::string flags = "--data photos --schedule constant ";
    const json unbroken = train(1, flags + start + " --epochs 2");
    train(1, flags + start + " --steps 1 --checkpoint-dir ck");
    const json resumed = train(1, flags + "--epochs 2 --checkpoint-dir ck");
    EXPECT_EQ(resumed["recipe"], unbroken["recipe"]);
    EXPECT_EQ(resumed["weights_digest"], unbroken["weights_digest"]);
    remove_all(folder.path() / "ck");
  }
}

TEST_F(TrainResNet, ACheckpointThatNamesNoRecipeGoesOnWithTheStandardOne) {
  {
    const Communicator world = Communicator::from_environment({.device = cpu});
    const nn::Sequential net = models::resnet("small", 3, 2, Generator(0));
    const DataParallel parallel(world, net, Momentum(net.parameters(), {.learning_rate = 0.1}),
                                {.checkpoints = {.folder = folder.path() / "ck", .settings = {{"--batch", "128"}}}});
    const auto images =
        models::ImageSet::of(std::vector<std::string>(18, folder / "photos/blue/1.png"), std::vector<int64_t>(18));
    const DataLoader data(world, models::ImageDataset(images, {3, 8, 8}), {.global_batch = 128, .seed = ~uint64_t{0}});
    for (Step& step : parallel.steps(data.epoch(0))) {
      for (const Batch& part : step.parts()) step.backward(nn::cross_entropy(net(part["images"]), part["labels"]));
      step.commit();
    }
    parallel.save_checkpoint();
  }
  for (const int epochs : {2, 3}) {  // The second time, from a checkpoint of the program's own.
    const json resumed = train(1, fmt::format("--data photos --size 8 --checkpoint-dir ck --epochs {}", epochs));
    EXPECT_EQ(resumed["recipe"]["name"], "standard");
    EXPECT_EQ(resumed["losses"].size(), 1);
  }
}

TEST_F(TrainResNet, AFrozenBackboneKeepsEveryBitThroughRanksAndResumes) {
  EXPECT_THAT(refusal(1, "--data photos --freeze-backbone"), HasSubstr("random weights; give --init"));
  train(1, "--data photos --size 8 --epochs 10 --save base");
  add_class("photos/green", 1);
  const std::string flags = "--data photos --init base --schedule constant --weight-decay 0.1 ";
  const json alone = train(1, flags + "--freeze-backbone --steps 6");
  const json unbroken = train(2, flags + "--freeze-backbone --steps 6");
  for (int step = 0; step < 6; ++step) EXPECT_NEAR(unbroken["losses"][step], alone["losses"][step], 1e-4);
  train(2, flags + "--freeze-backbone --steps 3 --checkpoint-dir ck");
  EXPECT_THAT(refusal(1, flags + "--checkpoint-dir ck"), HasSubstr("--freeze-backbone was on, and is now off"));
  EXPECT_EQ(train(2, flags + "--freeze-backbone --steps 6 --checkpoint-dir ck --save head")["weights_digest"],
            unbroken["weights_digest"]);

  train(1, "--data photos --continue-from ck --steps 1 --save thawed");
  const NamedTensors head = load_safetensors(folder / "head").tensors;
  const NamedTensors thawed = load_safetensors(folder / "thawed").tensors;
  for (const auto& [name, tensor] : load_safetensors(folder / "base").tensors) {
    EXPECT_EQ(head.at(name).to_vector<float>() == tensor.to_vector<float>(), !name.starts_with("fc.")) << name;
    EXPECT_NE(thawed.at(name).to_vector<float>(), head.at(name).to_vector<float>()) << name;
  }
  EXPECT_NE(head_row("head", 0), head_row("base", 0));
}

}  // namespace
}  // namespace paddle_dp::test
