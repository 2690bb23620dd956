// tests/peers/check_tensorboard.py checks the format with TensorBoard itself.
#include <cstring>
#include <map>
#include <set>

#include "executor/watchers/events.pb.h"
#include "tests/observe/observed.h"

namespace paddle_dp::test {
namespace {

using Curve = std::vector<std::pair<int64_t, float>>;
using testing::ElementsAre;
using testing::Key;
using testing::Pair;

// As a reader that honours restarts sees them.
std::map<std::string, Curve> curves_in(const std::filesystem::path& folder) {
  std::map<std::string, Curve> curves;
  for (const std::filesystem::path& file :
       std::set<std::filesystem::path>(std::filesystem::directory_iterator(folder), {})) {
    const std::string bytes = read_file(file);
    for (uint64_t at = 0, length = 0; at < bytes.size(); at += length + 16) {
      std::memcpy(&length, &bytes[at], sizeof length);
      board::Event event;
      EXPECT_TRUE(event.ParseFromString(bytes.substr(at + 12, length)));
      for (auto& [tag, curve] : curves) {
        if (event.has_session_log()) std::erase_if(curve, [&](auto point) { return point.first >= event.step(); });
      }
      for (const auto& scalar : event.summary().scalars())
        curves[scalar.tag()].emplace_back(event.step(), scalar.value());
    }
  }
  return curves;
}

TEST(Curves, ATrainerWritesItsStepsAndEpochsFromOneRank) {
  const ScratchDir folder;
  ASSERT_EQ(run(launch_command("--nproc 2", observed_rank("fit 2")), {.directory = folder.path()}).status, 0);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "curves"), {}), 1);
  std::map<std::string, Curve> curves = curves_in(folder / "curves");
  EXPECT_THAT(curves["train/learning_rate"], AllOf(testing::SizeIs(8), testing::Each(Pair(testing::_, 0.25))));
  EXPECT_THAT(curves["train/loss_scale"].at(7), Pair(8, 1024));
  EXPECT_THAT(curves["train/samples_per_second"].at(7), Pair(8, AllOf(testing::Gt(0), testing::Le(8 / 0.05))));
  EXPECT_THAT(curves["epoch/loss"], ElementsAre(Key(4), Key(8)));
  EXPECT_THAT(curves[std::string("epoch/") + awkward_name_as_text], ElementsAre(Pair(4, 0.5), Pair(8, 0.5)));
}

TEST_F(ObservedTraining, CurvesGoOnFromTheCheckpointThatARunResumes) {
  const std::string flags = "--tensorboard curves --checkpoint-dir ";
  const nlohmann::json first = train(2, flags + "saved --steps 3");
  std::filesystem::copy(folder / "saved", folder / "older", std::filesystem::copy_options::recursive);
  train(1, flags + "saved --steps 9");
  const nlohmann::json last = train(1, flags + "older --steps 5");
  Curve expected;
  for (const nlohmann::json& losses : {first["losses"], last["losses"]}) {
    for (const float loss : losses) expected.emplace_back(expected.size() + 1, loss);
  }
  std::map<std::string, Curve> curves = curves_in(folder / "curves");
  EXPECT_EQ(curves["train/loss"], expected);
  EXPECT_THAT(curves["test/accuracy"], ElementsAre(Key(3), Pair(5, last["metrics"]["accuracy"].get<float>())));
}

TEST_F(ObservedTraining, APointMayBeTheMeanOfSeveralSteps) {
  const std::vector<double> losses = train(1, "--tensorboard curves --tensorboard-every 2 --steps 5")["losses"];
  EXPECT_THAT(curves_in(folder / "curves")["train/loss"],
              ElementsAre(Key(2), Pair(4, testing::FloatEq(static_cast<float>(losses[2] + losses[3]) / 2)),
                          Pair(5, static_cast<float>(losses[4]))));
}

}  // namespace
}  // namespace paddle_dp::test
