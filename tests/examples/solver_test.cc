#include <numeric>

#include <gmock/gmock.h>

#include "tests/collectives/rank_program.h"
#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {
namespace {

class ExampleSolver : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(program)) GTEST_SKIP() << "the solver needs MPI";
  }

  // The restart file after `last_step`.
  std::string solve(int ranks, int last_step, const std::string& name) const {
    const Outcome outcome =
        run(under_mpirun(ranks, {program, std::to_string(last_step), folder / name}), {mpi_leaks_allowed});
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return read_file(folder / name);
  }

  static std::vector<double> cells_in(const std::string& restart) {
    std::vector<double> cells(120);
    restart.copy(reinterpret_cast<char*>(cells.data()), cells.size() * sizeof(double), sizeof(int64_t));
    return cells;
  }

  const std::string program = built("bin/example-solver");
  const ScratchDir folder;
};

// On three ranks the front lies unequally in the first two, and the third has no samples.
TEST_F(ExampleSolver, ARestartedRunEqualsAnUnbrokenOne) {
  const std::string unbroken = solve(3, 400, "unbroken");
  const std::string halfway = solve(3, 250, "same");
  EXPECT_TRUE(solve(3, 400, "same") == unbroken);
  for (const int ranks : {1, 2}) {
    folder.write("other", halfway);
    EXPECT_THAT(cells_in(solve(ranks, 400, "other")),
                testing::Pointwise(testing::DoubleNear(1e-10), cells_in(unbroken)));
  }

  // Nagumo's front moves sqrt(diffusion * time step / 2) * (1 - 2 * 0.25) = 0.05 cells a step.
  const auto front_in = [](const std::string& restart) {
    const std::vector<double> cells = cells_in(restart);
    return std::accumulate(cells.begin(), cells.end(), 0.0);
  };
  EXPECT_NEAR(front_in(unbroken) - front_in(halfway), 150 * 0.05, 0.5);
}

TEST_F(ExampleSolver, RefusesARestartFileThatIsCutShort) {
  const std::string whole = solve(1, 1, "restart");
  const Outcome outcome = run(under_mpirun(2, {program, "2", folder.write("restart", whole.substr(0, 5000))}));
  EXPECT_NE(outcome.status, 0);
  EXPECT_THAT(outcome.output, testing::HasSubstr("does not match its checksum"));
}

}  // namespace
}  // namespace paddle_dp::test
