// What a host without a card's driver gets.
#include <dlfcn.h>

#include "tests/launcher/launch.h"

namespace paddle_dp::test {
namespace {

class NoCard : public testing::Test {
 protected:
  void SetUp() override {
    if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr || dlopen("libxpurt.so", RTLD_LAZY) != nullptr) {
      GTEST_SKIP() << "this host has a card's driver";
    }
  }

  const Words check{built("bin/paddle-dp-check")};
};

TEST_F(NoCard, AskingForOneSaysWhatIsMissing) {
  EXPECT_THAT(run(check + Words{"--device", "gpu"}),
              Ended(1, HasSubstr("this host has no NVIDIA driver (libcuda.so.1")));
  EXPECT_THAT(run(check + Words{"--device", "xpu"}), Ended(1, HasSubstr("this host has no XPU runtime (libxpurt.so")));
}

TEST_F(NoCard, ARankThatWasGivenOneNeverTakesTheCpu) {
  EXPECT_THAT(run(check, {{{"FLAGS_selected_gpus", "0"}}}), Ended(1, HasSubstr("this host has no NVIDIA driver")));
}

TEST_F(NoCard, AutoTakesTheCpuAndLoadsNoModuleOfACard) {
  const Outcome outcome = run(launch_command("--nproc 2 --log_dir '' env LD_DEBUG=files", check));
  EXPECT_THAT(outcome, Ended(0, AllOf(HasSubstr("back end: shm"), HasSubstr("verdict: PASSED on cpu"),
                                      Not(HasSubstr("paddle_dp/cuda.so")), Not(HasSubstr("libnccl")))));
}

}  // namespace
}  // namespace paddle_dp::test
