#include "tests/models/replayed_recipes.h"

namespace paddle_dp::test {
namespace {

class ReplayedRecipe : public testing::TestWithParam<std::string> {};

TEST_P(ReplayedRecipe, GivesTheEagerBits) {
  expect_replay_equals_eager(GetParam(), ScratchDir(), [](const Words& program) {
    return run(launch_command("--log_dir '' --nproc_per_node 2", program + Words{"--device", "cpu"}));
  });
}

INSTANTIATE_TEST_SUITE_P(OnTheCpu, ReplayedRecipe, testing::ValuesIn(replayed_recipes));

}  // namespace
}  // namespace paddle_dp::test
