#include <gmock/gmock.h>
#include <paddle_dp/ops.h>
#include <paddle_dp/random.h>
#include <paddle_dp/safetensors.h>

#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {
namespace {

TEST(ExampleLoop, IsWhatTheManualShows) {
  const std::string example = read_file(PADDLE_DP_SOURCE_DIR "/models/examples/loop/loop.cc");
  EXPECT_THAT(read_file(PADDLE_DP_SOURCE_DIR "/docs/training.md"), testing::HasSubstr("```cpp\n" + example + "```"));
}

TEST(ExampleLoop, LearnsOnTwoRanks) {
  const ScratchDir dir;
  save_safetensors(dir / "train.safetensors", {{{"images", Generator{1}.normal({10, 784})}, {"labels", arange(10)}}});
  const Outcome outcome =
      run({built("bin/paddle-launch"), "--nproc_per_node", "2", built("bin/example-loop")}, {.directory = dir.path()});
  EXPECT_THAT(outcome.output, testing::ContainsRegex("epoch 0: loss 2\\..*epoch 4: loss [01]\\."));
}

}  // namespace
}  // namespace paddle_dp::test
