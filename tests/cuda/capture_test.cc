// Replays, graphs and 16-bit copies of weights on one card.
#include <paddle_dp/optim.h>

#include "runtime/core/half_copy.h"
#include "tests/executor/toy_problem.h"
#include "tests/runtime/replayed_programs.h"
#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {
namespace {

class CapturedOnACard : public testing::Test {
 protected:
  void SetUp() override try {
    card = choose_device(DeviceKind::gpu);
    net.to(card);
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }

  DataParallel parallel(bool capture) const {
    return {Communicator::alone({.device = card}), net, Adam(net.parameters()), {.capture = capture}};
  }

  bool take_step(const DataParallel& parallel, int64_t label = 1, float x = 1) const {
    const NamedTensors fields{{"x", Tensor::full({2, 4}, x)},
                              {"words", Tensor::ones({2, 2}, int64)},
                              {"labels", Tensor::full({2}, label, int64)}};
    Step step = parallel.open_step({{fields, arange(2)}});
    for (const Batch& part : step.parts()) {
      const Autocast half(float16);
      step.backward(toy_loss(net(part), part));
    }
    return step.commit().applied;
  }

  Device card;
  const ToyNet net{Generator{2}, false};
};

TEST_F(CapturedOnACard, RandomProgramsGiveTheirEagerBits) { expect_random_programs_replay_exactly(card, 15); }

TEST_F(CapturedOnACard, TheCardItselfSkipsAStepThatIsNotFiniteOrHasABadLabel) {
  const DataParallel captured = parallel(true);
  for (int i = 0; i < 6; ++i) EXPECT_TRUE(take_step(captured));
  EXPECT_THAT(captured.plan(), testing::HasSubstr("in 1 graph(s)"));
  const Tensor before = net.head.weight.value().clone();
  EXPECT_FALSE(take_step(captured, 1, NAN));
  EXPECT_TRUE(is_close(net.head.weight.value(), before, 0));
  EXPECT_THAT(error_of([&] { take_step(captured, 3); }), testing::HasSubstr("3"));
  EXPECT_TRUE(is_close(net.head.weight.value(), before, 0));
}

TEST_F(CapturedOnACard, TheUpdateKeepsAWeights16BitCopyAndOtherWritesOutdateIt) {
  const Tensor& weight = net.head.weight.value();
  for (const bool capture : {false, true}) {
    const DataParallel trainer = parallel(capture);
    for (int i = 0; i < 7; ++i) {
      if (i == 5) {
        weight.fill(0.25);
        EXPECT_FALSE(current_half_copy(weight));
      }
      take_step(trainer);
      EXPECT_TRUE(is_close(current_half_copy(weight).reshape(weight.shape()), weight.to(float16), 0));
    }
  }
}

struct OnlyOnTheHost {
  static constexpr std::string_view name = "only_on_the_host";
  Tensor values;
  static void tensors(auto& self, auto&& /*reads*/, auto&& writes) { writes(self.values); }
};

TEST_F(CapturedOnACard, AKernelThatRunsOnTheHostIsReplayedWithoutAGraph) {
  const KernelRegistration doubling(
      DeviceKind::cpu, +[](const OnlyOnTheHost& op, const Stream&) { *op.values.data<float>() *= 2; });
  const Tensor value = Tensor::ones({1}, float32, card);
  capture::Recordings recordings(card);
  for (int step = 0; step < 5; ++step) {
    if (recordings.replay({})) continue;
    launch(OnlyOnTheHost{value});
    recordings.finish();
  }
  EXPECT_EQ(value.item(), 32);
  EXPECT_EQ(recordings.last_size().value_or(capture::Replay::Size{.graphs = -1}).graphs, 0);
  detail::kernel_row<OnlyOnTheHost>() = {};  // Other tests compare the devices' lists of kernels.
}

}  // namespace
}  // namespace paddle_dp::test
