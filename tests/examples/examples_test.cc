#include <regex>

#include <gmock/gmock.h>
#include <paddle_dp/safetensors.h>

#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class Example : public testing::Test {
 protected:
  std::string output_of(const std::vector<std::string>& command) const {
    const Outcome outcome = run(command, {.directory = folder.path()});
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return outcome.output;
  }
  std::string output_on(int ranks, const std::string& name, std::vector<std::string> arguments = {}) const {
    arguments.insert(arguments.begin(), program(name));
    return output_of(under_launcher(ranks, arguments));
  }
  static std::string program(const std::string& name) { return built("bin/example-" + name); }

  // What the one group of `pattern` captures, at each match.
  static std::vector<double> numbers(const std::string& text, const std::string& pattern) {
    const std::regex expression(pattern);
    std::vector<double> found;
    for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match)
      found.push_back(std::stod(match->str(1)));
    return found;
  }

  const ScratchDir folder;
};

TEST_F(Example, CollectivesSumEigenMatricesWithoutAutograd) {
  const std::string output = output_on(3, "collectives");
  for (const std::string rank : {"0", "1", "2"})
    EXPECT_THAT(output, HasSubstr("[rank " + rank + "] coefficients 1 -2 0.5 from points 334 333 333\n"));
  EXPECT_THAT(output_of({"ldd", program("collectives")}),
              AllOf(HasSubstr("paddle_dp_collectives"), Not(HasSubstr("paddle_dp_imperative"))));
}

TEST_F(Example, TheRodInCGetsItsLinearHeat) {
  const std::string output = output_on(3, "heat-c");
  EXPECT_THAT(output,
              AllOf(HasSubstr("[rank 0] cells from 4.0 to 32.0"), HasSubstr("[rank 2] cells from 68.0 to 96.0")));
}

TEST_F(Example, FortranSumsTheNumbersToAHundredAndTheirSquares) {
  if (!std::filesystem::exists(program("dot-fortran"))) GTEST_SKIP() << "there is no Fortran compiler";
  EXPECT_THAT(output_on(3, "dot-fortran"), HasSubstr("[rank 2] the sums are 5050 338350"));
}

TEST_F(Example, OwnGradientsBackOffFromOverflowAndFindTheCurveOnEveryRank) {
  const std::string output = output_on(3, "own-gradients");
  const std::vector<double> skipped = numbers(output, "amplitude 2, damping 0.5, frequency 3; skipped (\\d+)");
  ASSERT_EQ(skipped.size(), 3) << output;
  EXPECT_THAT(skipped, testing::Each(AllOf(skipped[0], testing::Gt(0))));
}

TEST_F(Example, TheOneProcessTrainerAndItsParallelFormLearnAlike) {
  const auto loss = [](const std::string& output) { return numbers(output, "loss (\\S+)").at(0); };
  const double plain = loss(output_of({program("one-process")}));
  const double alone = loss(output_of({program("loop")}));
  EXPECT_LT(plain, 0.1);
  EXPECT_LT(alone, 0.1);
  EXPECT_NEAR(loss(output_on(3, "loop")), alone, 1e-3);
}

TEST_F(Example, GoingParallelWithLossScalingChangesAtMostTenLines) {
  const std::string loop = PADDLE_DP_EXAMPLES_DIR "/loop/";
  const std::string rows =  // One for each line that is added, removed or changed.
      run({"diff", "--side-by-side", "--suppress-common-lines", loop + "one_process.cc", loop + "loop.cc"}).output;
  EXPECT_THAT(rows, HasSubstr("DataParallel"));
  EXPECT_LE(std::ranges::count(rows, '\n'), 10) << rows;
}

TEST_F(Example, TheScorerUsesTheWeightsOfTwoRanksWithoutTheCollectives) {
  output_on(2, "loop");
  const std::string output =
      output_of({"sh", "-c", "echo 0.3 -0.4 -1 1 | \"$0\" circle.safetensors", program("scorer")});
  EXPECT_THAT(numbers(output, "(\\S+)\n"), testing::ElementsAre(testing::Gt(0.95), testing::Lt(0.05)));
  EXPECT_THAT(output_of({"ldd", program("scorer")}),
              AllOf(HasSubstr("paddle_dp_imperative"), Not(HasSubstr("paddle_dp_collectives"))));
}

// These take minutes under the sanitizers, so CTest runs them apart.
using TrainingExample = Example;

TEST_F(TrainingExample, EachMethodGivesOneRanksWeightsAfterAResumeOnOtherRanks) {
  output_of({program("make-data")});
  for (const std::string name : {"contrastive", "gan", "own-optimizer", "pinn", "two-optimizers", "unet"}) {
    const auto weights_after = [&](int ranks, const char* epochs) {
      output_on(ranks, name, {epochs});
      return load_safetensors(folder / (name + ".safetensors")).tensors;
    };
    const NamedTensors alone = weights_after(1, "2");
    std::filesystem::remove_all(folder / name);
    EXPECT_FALSE(is_close(weights_after(3, "1"), alone, 1e-3)) << name;
    EXPECT_TRUE(is_close(weights_after(2, "2"), alone, 1e-4)) << name;
  }
}

TEST_F(TrainingExample, ThePhysicsInformedNetworkFindsTheExactSolution) {
  output_of({program("make-data")});
  const auto error_after = [&](const char* epochs) {
    return numbers(output_on(2, "pinn", {epochs}), "mean error (\\S+)").at(0);
  };
  EXPECT_GT(error_after("0"), 0.3);
  EXPECT_LT(error_after("20"), 0.03);
}

TEST_F(TrainingExample, TheUNetTellsDiscsFromSquares) {
  output_of({program("make-data")});
  // To take every shape for a square would score about 0.89.
  EXPECT_GT(numbers(output_on(2, "unet"), "training pixels (\\S+)").at(0), 0.98);
}

TEST_F(TrainingExample, TheTransformerLearnsToSortAndAnswersByBeamSearch) {
  EXPECT_LT(numbers(output_on(1, "seq2seq", {"1"}), "sorted (\\d+) of 100").at(0), 5);
  EXPECT_GT(numbers(output_on(2, "seq2seq"), "sorted (\\d+) of 100").at(0), 95);
}

TEST_F(Example, TheTrainerGoesOnFromItsCheckpointOnOtherRanks) {
  EXPECT_THAT(numbers(output_on(2, "trainer", {"1"}), "epoch (\\d+): acc"), testing::ElementsAre(1));
  const std::string resumed = output_on(3, "trainer");
  EXPECT_THAT(numbers(resumed, "epoch (\\d+): acc"), testing::ElementsAre(2, 3, 4));
  EXPECT_GT(numbers(resumed, "epoch 4: accuracy (\\S+)").at(0), 0.95);
}

}  // namespace
}  // namespace paddle_dp::test
