#include <fmt/format.h>
#include <gmock/gmock.h>
#include <paddle_dp/safetensors.h>

#include "tests/models/sample_files.h"
#include "tests/vision/train_resnet.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

TEST_F(TrainResNet, AResumeRefusesARenamedClassAndKeepsAFineTunesRate) {
  train(1, "--data photos --size 8 --batch 6 --steps 1 --save base");
  add_class("photos/green", 1);
  const std::string flags = "--data photos --init base --batch 6 --schedule constant ";
  const nlohmann::json unbroken = train(1, flags + "--steps 3");
  train(1, flags + "--steps 1 --checkpoint-dir ck");
  EXPECT_EQ(train(1, flags + "--steps 3 --checkpoint-dir ck")["weights_digest"], unbroken["weights_digest"]);

  std::filesystem::rename(folder / "photos/blue", folder / "photos/teal");
  EXPECT_THAT(refusal(1, flags + "--steps 4 --checkpoint-dir ck"),
              HasSubstr("ck: was trained on other classes than the data's, and has none named 'teal'"));
}

TEST_F(TrainResNet, LearnsClassFoldersAndItsWeightsAloneClassifyOnAnyNumberOfRanks) {
  const std::string flags = "--data photos --size 8 --batch 7 --lr 0.02 --schedule constant ";
  const nlohmann::json alone = train(1, flags + "--steps 40 --save w");
  EXPECT_EQ(alone["metrics"]["evaluated"], 2);
  EXPECT_EQ(alone["metrics"]["accuracy"], 1);
  const nlohmann::json shared = train(3, flags + "--steps 3");
  for (int step = 0; step < 3; ++step) EXPECT_NEAR(shared["losses"][step], alone["losses"][step], 1e-4);

  EXPECT_EQ(train(3, "--init w --test photos --predict photos --output out --batch 9")["metrics"]["evaluated"], 20);
  std::istringstream lines(read_file(folder / "out"));
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    EXPECT_THAT(line, testing::MatchesRegex(
                          count < 10 ? fmt::format("blue,[0-9.]+,photos/blue/{}.*", count)
                                     : fmt::format("\"red, dark\",[0-9.]+,\"photos/red, dark/{}.*", count - 10)));
  }
  EXPECT_EQ(count, 20);

  add_class("photos/green", 1);
  EXPECT_THAT(launch(1, "--init w --data photos --steps 1").output,
              testing::AllOf(HasSubstr("replaced by a new one for the data's 3"), HasSubstr("on 3 samples")));
}

TEST_F(TrainResNet, ReadsAndPredictsIdxFiles) {
  for (const std::string part : {"train", "t10k"}) {
    folder.write(part + "-images-idx3-ubyte", idx_header({3, 2, 1}) + "abcdef");
    folder.write(part + "-labels-idx1-ubyte", idx_header({3}) + std::string{0, 1, 2});
  }
  EXPECT_EQ(train(2, "--data . --predict t10k-images-idx3-ubyte --output out")["samples"], 3);
  EXPECT_THAT(read_file(folder / "out"), testing::MatchesRegex("[012],[0-9.]+,0\n[012],[0-9.]+,1\n[012],[0-9.]+,2\n"));
}

TEST_F(TrainResNet, AllUnusableImagesAreListedOnEveryRankBeforeTheFirstStep) {
  add_class("held/blue", 2);
  create_directory(folder.path() / "new");
  folder.write("photos/blue/0.JPG", read_file(folder / "photos/blue/0.JPG").substr(0, 625));
  folder.write("photos/red, dark/z.gif", "GIF89a");
  folder.write("held/blue/1.png", "");
  folder.write("new/a.jpg", std::string("\0\0\0\30ftypheic", 12));
  refusal(3, "--data photos --test held --predict new --output out --size 8 --save w");
  EXPECT_FALSE(exists(folder.path() / "w"));
  for (const char* log : {"log/workerlog.0", "log/workerlog.2"}) {
    EXPECT_THAT(read_file(folder / log),
                testing::AllOf(HasSubstr("4 image file(s) cannot be used"), HasSubstr("0.JPG: is a broken JPEG"),
                               HasSubstr("z.gif: is in the GIF format"), HasSubstr("held/blue/1.png: is empty"),
                               HasSubstr("new/a.jpg: is in the HEIC format")));
  }
  EXPECT_THAT(launch_training(1, {"train-mnist", "--predict", "new/a.jpg", "--output", "out"}, folder).output,
              HasSubstr("new/a.jpg: is in the HEIC format"));

  for (int i = 0; i < 600; ++i) folder.write(fmt::format("photos/blue/empty{}.jpg", i), "");
  EXPECT_THAT(refusal(2, "--data photos"),
              testing::AllOf(HasSubstr("602 file(s)"), HasSubstr("empty599.jpg: is empty"), HasSubstr("z.gif")));
}

TEST_F(TrainResNet, ARandomHeadIsNeverEvaluatedOrSaved) {
  add_class("photos/green", 1);
  train(1, "--data photos --size 8 --steps 2 --save w");
  add_class("fewer/green", 1);
  add_class("fewer/red, dark", 0);
  EXPECT_EQ(train(1, "--init w --data fewer --test fewer --steps 0 --batch 16 --save same")["metrics"],
            train(1, "--init w --test fewer --batch 16")["metrics"]);
  EXPECT_EQ(read_file(folder / "same"), read_file(folder / "w"));

  add_class("fewer/amber", 2);
  for (const std::string length : {"--steps 0", "--epochs 0", "--lr 0"}) {
    EXPECT_THAT(refusal(1, "--init w --data fewer --save w " + length), HasSubstr("such as 'amber', and no step"));
    EXPECT_THAT(refusal(1, "--data photos --predict photos --output out " + length), HasSubstr("random weights"));
  }
  const std::string tuning = "--init w --data fewer --lr 1e-30 --checkpoint-dir ck ";
  const nlohmann::json tuned = train(1, tuning + "--steps 1 --save tuned");
  EXPECT_NE(head_row("tuned", 0), head_row("w", 0));
  EXPECT_EQ(head_row("tuned", 1), head_row("w", 1));
  EXPECT_EQ(train(2, tuning + "--steps 0")["metrics"]["accuracy"], tuned["metrics"]["accuracy"]);
}

TEST_F(TrainResNet, ClassesInAnotherOrderKeepTheirOutputs) {
  std::string labels;
  for (char label = 0; label < 11; ++label) {
    add_class(fmt::format("digits/{:d}", int{label}), label % 3);
    labels += label;
  }
  for (const std::string part : {"train", "t10k"}) {
    folder.write(part + "-images-idx3-ubyte", idx_header({11, 1, 1}) + "0\377aZ \177m\1Dw\240");
    folder.write(part + "-labels-idx1-ubyte", idx_header({11}) + labels);
  }
  train(1, "--data digits --size 2 --steps 1 --save w");
  const double loss = train(1, "--init w --data . --steps 0 --save sorted")["metrics"]["loss"];
  EXPECT_EQ(head_row("sorted", 10), head_row("w", 2));  // Folders are sorted as 0, 1, 10, 2.
  EXPECT_NEAR(train(1, "--init w --test .")["metrics"]["loss"], loss, 1e-5);
}

TEST_F(TrainResNet, WeightsOfAnotherNetworkAreRefused) {
  train(1, "--data photos --size 8 --steps 0 --save w");
  Safetensors weights{load_safetensors(folder / "w").tensors};
  create_directory(folder.path() / "published");
  save_safetensors(folder / "published/model.safetensors", weights);
  const std::string flags = "--init published --predict photos --output out";
  folder.write("published/config.json",
               R"({"architecture": "small", "pretrained_cfg": {"std": [0.229, 0.224, 0.225]}})");
  EXPECT_EQ(launch(1, flags).status, 0);
  folder.write("published/config.json", R"({"label_names": ["red, dark", "blue"]})");
  train(1, "--init published --data photos --steps 0 --save sorted");
  EXPECT_EQ(head_row("sorted", 0), head_row("w", 1));
  folder.write("published/config.json", R"({"architecture": "resnetblur50"})");
  EXPECT_THAT(refusal(1, flags), HasSubstr("describes a resnetblur50"));
  folder.write("published/config.json", R"({"pretrained_cfg": {"mean": [0.5, 0.5, 0.5]}})");
  EXPECT_THAT(refusal(1, flags), HasSubstr("other means or deviations"));
  folder.write("published/config.json",
               R"({"global_pool": "max", "model_args": {"act_layer": "gelu", "in_chans": 3}})");
  EXPECT_THAT(refusal(1, "--init published/model.safetensors --data photos"),
              HasSubstr(R"(changes the network with {"act_layer":"gelu","global_pool":"max"})"));
  weights.tensors["conv1.bias"] = Tensor::zeros({16});
  save_safetensors(folder / "w", weights);
  EXPECT_THAT(refusal(1, "--init w --data photos"), HasSubstr("extra: conv1.bias"));
}

TEST_F(TrainResNet, AFolderNamedTrainIsAClassOrAPartOfTheDataButNeverGuessedAt) {
  add_class("photos/train", 1);
  create_directory(folder.path() / "photos/train/.ipynb_checkpoints");
  EXPECT_THAT(launch(1, "--data photos --size 8 --steps 0").output, HasSubstr("in 3 classes"));
  add_class("photos/train/steam", 0);
  add_class("photos/train/diesel", 1);
  EXPECT_THAT(refusal(1, "--data photos"), HasSubstr("photos/train: may hold the training classes, or be a class"));
  add_class("photos/val/steam", 0);
  EXPECT_THAT(launch(1, "--data photos --size 8 --steps 1").output,
              testing::AllOf(HasSubstr("in 2 classes"), HasSubstr("the scores are of training data")));
}

TEST_F(TrainResNet, FoldersThatCannotBeClassesAreRefused) {
  for (const char* name : {"parts/Training/blue", "parts/seg_test/blue", "parts/test1"}) add_class(name, 2);
  EXPECT_THAT(refusal(1, "--data parts"), HasSubstr("give --data parts/Training and --test parts/seg_test"));
  add_class("parts/valley", 0);
  EXPECT_THAT(launch(1, "--data parts --size 8 --steps 0").output, HasSubstr("in 4 classes"));
  add_class("photos/caf\xE9", 1);
  EXPECT_THAT(refusal(1, "--data photos"), HasSubstr("is not UTF-8"));
  create_directories(folder.path() / "hub/data");
  folder.write("hub/data/0.parquet", "PAR1");
  EXPECT_THAT(refusal(1, "--data hub"), HasSubstr("files such as hub/data/0.parquet are not read"));
}

TEST_F(TrainResNet, CopiesOfTrainingImagesAreNotScored) {
  add_class("held/blue", 1);
  const std::string flags = "--data photos --test held --size 8 --steps 1";
  const nlohmann::json clean = train(2, flags)["metrics"];
  EXPECT_EQ(clean["evaluated"], 10);
  folder.write("held/blue/00.png", read_file(folder / "photos/blue/1.png"));
  EXPECT_EQ(train(2, flags)["metrics"], clean);
}

TEST_F(TrainResNet, OutputsThatAreNotFiniteAreNoPrediction) {
  train(1, "--data photos --size 8 --steps 0 --save w");
  Safetensors weights = load_safetensors(folder / "w");
  for (const char* name : {"layer3.0.bn2.bias", "fc.weight"})
    weights.tensors[name] = Tensor::full(weights.tensors[name].shape(), 1e30);
  save_safetensors(folder / "w", weights);
  EXPECT_THAT(refusal(2, "--init w --predict photos --output out"), HasSubstr("photos/blue/0.JPG is not finite"));
  EXPECT_FALSE(exists(folder.path() / "out"));
}

}  // namespace
}  // namespace paddle_dp::test
