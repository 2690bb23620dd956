// The programs on a simulated card that has bfloat16, TF32 and fused attention.
#include "tests/cuda/card_training.h"

namespace paddle_dp::test {
namespace {

class RecentCard : public testing::Test {
 protected:
  static Outcome run_on(int architecture, const Words& program, const std::string& failure = "") {
    const Words settings{"env", "LD_PRELOAD=" + built("tests/lib/libgpu_doubles.so"), "CUDA_VISIBLE_DEVICES=0",
                         fmt::format("CARD_DOUBLE_SM={}", architecture),
                         failure.empty() ? "UNUSED=" : "CARD_DOUBLE_FAILS=" + failure};
    return run(settings + program);
  }
  std::vector<double> losses() const { return nlohmann::json::parse(read_file(folder / "report.json"))["losses"]; }
  Words small_gpt() const {
    return with_report(
        Words{built("bin/train-gpt"), "--data", folder.write("text", two_letter_words(1500))} +
            launcher::split_words("--steps 3 --batch 3 --context 8 --depth 2 --width 32 --held-out-windows 2"),
        folder);
  }

  const ScratchDir folder;
};

TEST_F(RecentCard, PassesTheCheckOfFastPaths) {
  const Words check{built("bin/paddle-dp-check"), "fast-paths"};
  EXPECT_THAT(run_on(90, check), Ended(0, HasSubstr("fast-paths: ok (16 ops and their gradients compared with the "
                                                    "CPU's in float64; all took the fast path)")));
  EXPECT_THAT(run_on(75, check),
              Ended(0, HasSubstr("no fast path for attention in a window in fp16, packed attention in fp16)")));
}

TEST_F(RecentCard, TrainsInBf16UnlessToldOtherwise) {
  EXPECT_THAT(run_on(80, mnist_training(folder, "--steps 1")), Ended(0, HasSubstr("--amp bf16\n")));
  EXPECT_THAT(run_on(80, mnist_training(folder, "--steps 1 --amp off --tf32")),
              Ended(0, HasSubstr("--amp off, TF32\n")));
  EXPECT_THAT(run_on(75, mnist_training(folder, "--steps 1 --tf32")),
              Ended(0, HasSubstr("--amp off, no TF32 on this device\n")));
}

TEST_F(RecentCard, AResumedRunTakesBf16OnlyIfItHadIt) {
  const auto train = [&](int architecture, int steps, const std::string& name) {
    return run_on(architecture,
                  mnist_training(folder, fmt::format("--steps {}", steps)) + Words{"--checkpoint-dir", folder / name});
  };
  const auto resumes_with = [](const std::string& amp) {
    return Ended(0, AllOf(HasSubstr("resuming"), HasSubstr("--amp " + amp)));
  };
  ASSERT_THAT(train(75, 1, "old"), Ended(0, testing::_));
  EXPECT_THAT(train(90, 2, "old"), resumes_with("off"));
  ASSERT_THAT(train(90, 1, "new"), Ended(0, testing::_));
  EXPECT_THAT(train(90, 2, "new"), resumes_with("bf16"));
  EXPECT_THAT(train(75, 3, "new"), resumes_with("off"));
}

TEST_F(RecentCard, TrainsGptAsTheCpuDoesWhateverCudnnRefuses) {
  ASSERT_THAT(run(small_gpt() + Words{"--device", "cpu", "--amp", "bf16", "--threads", "1"}), Ended(0, testing::_));
  const auto like_the_cpu = testing::Pointwise(testing::DoubleNear(5e-3), losses());
  const std::string warning = "attention runs unfused";
  EXPECT_THAT(run_on(90, small_gpt()), Ended(0, Not(HasSubstr("attention runs"))));
  EXPECT_THAT(losses(), like_the_cpu);
  for (const char* failure : {"cudnnBackendFinalize:4001", "cudnnBackendExecute:3000"}) {
    const Outcome outcome = run_on(90, small_gpt(), failure);
    EXPECT_THAT(outcome, Ended(0, AllOf(HasSubstr(warning), HasSubstr("cuDNN's own text"))));
    EXPECT_EQ(outcome.output.find(warning), outcome.output.rfind(warning));
    EXPECT_THAT(losses(), like_the_cpu);
  }
}

}  // namespace
}  // namespace paddle_dp::test
