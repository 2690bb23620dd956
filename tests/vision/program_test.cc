#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/models/sample_files.h"
#include "tests/models/training_run.h"
#include "tests/vision/encoders.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

class TrainResNet : public TrainingProgram {
 protected:
  TrainResNet() : TrainingProgram("train-resnet") {
    add_class("photos/blue", 2);
    add_class("photos/red, dark", 0);
  }

  void add_class(const std::string& name, int channel) {
    create_directories(folder.path() / name);
    for (int i = 0; i < 10; ++i) {
      std::vector<uint8_t> colour(3, 5 * i);
      colour[channel] = 250 - 5 * i;
      folder.write(fmt::format("{}/{}.{}", name, i, i % 2 == 0 ? "JPG" : "png"),
                   i % 2 == 0 ? jpeg_of(JCS_RGB, colour) : png_of(PNG_FORMAT_RGB, 1, colour));
    }
  }
};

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

TEST_F(TrainResNet, ABrokenImageThatOneRankReadsEndsAllRanksWithItsName) {
  folder.write("photos/blue/0.JPG", "\xFF\xD8");
  EXPECT_NE(launch(2, "--data photos --size 8 --validation 0").status, 0);
  for (const char* log : {"log/workerlog.0", "log/workerlog.1"})
    EXPECT_THAT(read_file(folder / log), HasSubstr("photos/blue/0.JPG: is a broken JPEG"));
}

}  // namespace
}  // namespace paddle_dp::test
