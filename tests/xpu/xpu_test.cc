// The unchanged programs on a double of libxpurt, which they and the launcher find as they would the real one.
#include "tests/cuda/card_training.h"

namespace paddle_dp::test {
namespace {

class XpuJob : public testing::Test {
 protected:
  Outcome launch(const std::string& cards, const Words& program) const {
    return run(launch_command("--log_dir '' --xpus " + cards, program),
               {{{"LD_LIBRARY_PATH", built("tests/lib/xpu")}}});
  }

  const ScratchDir folder;
  const Words check{built("bin/paddle-dp-check")};
  // AddressSanitizer would otherwise insist on being loaded first.
  const Words with_plug_in{"env", "LD_PRELOAD=libxpurt.so " + built("lib/libxpu_kernels.so"),
                           "ASAN_OPTIONS=verify_asan_link_order=0"};
};

TEST_F(XpuJob, TheMlpTrainsOnTwoCardsAndEachRankWarnsOnce) {
  const Words program = mnist_training(folder);
  const Outcome outcome = launch("0,1", with_report(program, folder));
  expect_like_cpu(outcome, program, folder, 2, "shm");
  const std::regex warning("no kernel for xpu:1 and run on the host[^\n]* add, [^\n]* matmul, ");
  EXPECT_EQ(std::distance(std::sregex_iterator(outcome.output.begin(), outcome.output.end(), warning), {}), 1);
}

TEST_F(XpuJob, TheExamplesKernelsTakeTheirPartOfTheTraining) {
  const Words program = mnist_training(folder);
  const Outcome outcome = launch("0,1", with_plug_in + with_report(program, folder));
  expect_like_cpu(outcome, program, folder, 2, "shm");
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("run on the host"), Not(HasSubstr(" add,")), Not(HasSubstr(" matmul,")),
                                    Not(HasSubstr(" relu,"))));
}

TEST_F(XpuJob, TheCheckPassesOnTheCardsThatWereNamed) {
  EXPECT_THAT(launch("5,2", with_plug_in + check),
              Ended(0, AllOf(HasSubstr("xpu:5, Kunlun"), HasSubstr("xpu:2, Kunlun"), HasSubstr("kernels: ok (3 of"),
                             HasSubstr("verdict: PASSED on xpu"), Not(HasSubstr("simulated card 0")))));
}

TEST_F(XpuJob, FailuresNameTheCallTheRankAndTheCard) {
  EXPECT_THAT(launch("3", Words{"env", "CARD_DOUBLE_FAILS=xpu_memcpy:715"} + check),
              Ended(1, HasSubstr("rank 0 on xpu:3: xpu_memcpy failed: error 715, timed out")));
  EXPECT_THAT(launch("3", Words{"env", "CARD_DOUBLE_MEMORY=1000"} + check),
              Ended(1, HasSubstr("out of memory on xpu:3")));
}

}  // namespace
}  // namespace paddle_dp::test
