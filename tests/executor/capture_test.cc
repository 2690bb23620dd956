// A captured run must give the bits of an eager one, or run eagerly and say why.
#include <paddle_dp/kernel.h>
#include <paddle_dp/optim.h>

#include "tests/executor/on_ranks.h"
#include "tests/support/errors.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;
using testing::Not;

struct NormedNet : nn::Module {
  explicit NormedNet(bool sparse = false, Generator rng = Generator{3})
      : toy(add_module("toy", ToyNet{rng.fork(1), sparse, 0.2})), norm(add_module("norm", nn::BatchNorm{8})) {}

  Loss loss(const Batch& part) const {
    return toy_loss(toy.head(recompute([=, *this] { return toy.dropout(norm(toy.features(part))); })), part);
  }

  ToyNet toy;
  nn::BatchNorm norm;
};

struct Outcome {
  NamedTensors weights;
  std::vector<double> losses;
  int64_t bodies = 0, skipped = 0;
  std::string plan;
};

// Two epochs of 20 steps, the last of each a short one.
struct Experiment {
  using Body = std::function<Loss(const NormedNet&, const Batch&, const DataParallel&)>;

  int ranks = 1;
  int64_t accumulate = 1, samples = 19 * 12 + 1;
  bool sparse = false;
  DataParallelOptions options{};
  Body body = [](const NormedNet& net, const Batch& part, const DataParallel&) { return net.loss(part); };
  std::function<void(const NormedNet&, const DataParallel&)> before_step = [](auto&, auto&) {};

  Outcome run(bool capture) const {
    Outcome first;
    run_ranks(ranks, [&](const Communicator& world) {
      const NormedNet net(sparse);
      const Adam optimizer(net.parameters(), {.learning_rate = 0.01, .clipping = {.global_norm = 0.5}});
      optimizer.set_schedule(cosine_schedule(40, 5));
      DataParallelOptions own = options;
      own.capture = capture;
      const DataParallel parallel(world, net, optimizer, own);
      const DataLoader data(world, toy_data(samples), {.global_batch = 12, .accumulate = accumulate});
      Outcome outcome;
      for (int64_t epoch = 0; epoch < 2; ++epoch) {
        for (Step& step : parallel.steps(data.epoch(epoch))) {
          for (const Batch& part : step.parts()) {
            ++outcome.bodies;
            step.backward(body(net, part, parallel));
          }
          outcome.losses.push_back(step.commit().loss.value());
          before_step(net, parallel);
        }
      }
      outcome.weights = net.state();
      outcome.skipped = parallel.steps_skipped();
      outcome.plan = parallel.plan();
      if (world.rank() == 0) first = outcome;
    });
    return first;
  }

  // Returns the captured run.
  Outcome expect_equal_to_eager() const {
    const Outcome eager = run(false);
    Outcome captured = run(true);
    EXPECT_TRUE(is_close(captured.weights, eager.weights, 0));
    EXPECT_THAT(captured.losses, testing::Pointwise(testing::NanSensitiveDoubleEq(), eager.losses));
    return captured;
  }
};

TEST(Capture, ReplaysGiveTheEagerBitsOnAnyRanks) {
  for (const int ranks : {1, 2, 3}) {
    const Outcome outcome = Experiment{.ranks = ranks}.expect_equal_to_eager();
    EXPECT_LE(outcome.bodies, 8) << outcome.plan;
    EXPECT_THAT(outcome.plan,
                AllOf(HasSubstr("of this rank's 40 parts have been replayed"), Not(HasSubstr("eagerly"))));
  }
}

TEST(Capture, ServesAccumulationReproducibleRunsAndCompression) {
  for (const Experiment& experiment :
       {Experiment{.ranks = 2, .accumulate = 3}, Experiment{.ranks = 2, .options = {.shards = 4}},
        Experiment{.ranks = 2, .options = {.bucket_bytes = 64, .compression = {bfloat16}}},
        Experiment{.ranks = 2, .sparse = true}}) {
    const Outcome outcome = experiment.expect_equal_to_eager();
    EXPECT_LT(outcome.bodies, experiment.run(false).bodies / 2) << outcome.plan;
  }
}

TEST(Capture, FollowsTheLossScaleThroughSkippedSteps) {
  const Outcome outcome = Experiment{
      .ranks = 2,
      .options = {.scaler = LossScaler({.initial_scale = 0x1p20, .growth_interval = 3})},
      .body = [](const NormedNet& net, const Batch& part, const DataParallel&) {
        const Autocast half(float16);
        return net.loss(part);
      }}.expect_equal_to_eager();
  EXPECT_GT(outcome.skipped, 6);
  EXPECT_LE(outcome.bodies, 8) << outcome.plan;
}

TEST(Capture, NoticesWhatTheProgramChangesBetweenSteps) {
  const std::vector<std::function<void(const NormedNet&)>> changes{
      [](const NormedNet& net) { net.norm.eval(); }, [](const NormedNet& net) { net.toy.hidden.freeze(); },
      [](const NormedNet& net) { net.norm.weight.value().fill(2); },
      [](const NormedNet& net) { net.norm.bias.add_hook([](Gradient& own) { own = std::get<Tensor>(own) * 0; }); }};
  for (const auto& change : changes) {
    const Outcome outcome = Experiment{.before_step = [&](const NormedNet& net, const DataParallel& parallel) {
                              if (parallel.steps_taken() == 10) change(net);
                            }}.expect_equal_to_eager();
    EXPECT_LT(outcome.bodies, 40);
  }
}

TEST(Capture, ReadsATensorOfTheProgramsAsItIsNow) {
  Tensor factor;
  const auto scaled = [&](const NormedNet& net, const Batch& part, const DataParallel&) {
    if (!factor) factor = Tensor::ones({});
    return Loss(net.loss(part).sum() * factor, part.size());
  };
  const auto change = [&](const NormedNet&, const DataParallel& parallel) {
    if (parallel.steps_taken() == 8) factor.fill(3);
    if (parallel.steps_taken() == 12) factor = Tensor::full({}, 0.1);
    if (parallel.steps_taken() == 40) factor = {};
  };
  EXPECT_LT((Experiment{.body = scaled, .before_step = change}.expect_equal_to_eager().bodies), 15);
}

TEST(Capture, AForwardThatDependsOnTheHostRunsEagerlyAndThePlanSaysWhy) {
  Generator rng{0};
  int64_t calls = 0;
  std::vector<Variable> kept;
  using Factor = std::function<double(const Batch&, const Loss&, const DataParallel&)>;
  const std::vector<std::pair<Factor, std::string>> cases{
      {[](auto&, const Loss& loss, auto&) { return loss.item() > 1 ? 1 : 2; }, "reads a tensor's value on the host"},
      {[](const Batch& part, auto&, auto&) { return part["x"].values<float>()[0] > 2 ? 1 : 2; }, "on the host"},
      {[](const Batch& part, auto&, auto&) { return *part.ids.data<int64_t>() == 7 ? 1 : 2; }, "on the host"},
      {[](auto&, auto&, const DataParallel& parallel) { return parallel.steps_taken() > 9 ? 1 : 2; }, "for its step"},
      {[&](auto&, auto&, auto&) { return rng.uniform() < 0.1 ? 1 : 2; }, "draws random numbers on the host"},
      {[&](auto&, auto&, auto&) { return 1 + 0.01 * static_cast<double>(calls++); }, "not do the same in every step"},
      {[&](auto&, const Loss& loss, auto&) { return kept.push_back(loss.sum().detach() * 2), 1; }, "keeps one of its"}};
  for (const auto& [factor, reason] : cases) {
    const Outcome outcome = Experiment{
        .body =
            [&factor = factor](const NormedNet& net, const Batch& part, const DataParallel& parallel) {
              const Loss loss = net.loss(part);
              return Loss(loss.sum() * factor(part, loss, parallel), part.size());
            },
        .before_step =
            [&](const NormedNet&, const DataParallel& parallel) {
              if (parallel.steps_taken() == 40) std::tie(rng, calls) = std::pair(Generator{0}, 0);
            }}.expect_equal_to_eager();
    EXPECT_EQ(outcome.bodies, 40) << reason;
    EXPECT_THAT(outcome.plan, AllOf(HasSubstr("A part runs eagerly because"), HasSubstr(reason)));
  }
}

TEST(Capture, AChangedVariableOfTheProgramsIsAnErrorUnlessItIsAnnounced) {
  double factor = 1;
  bool announces = false;
  const Experiment experiment{
      .samples = 12 * 140,
      .body = [&](const NormedNet& net, const Batch& part,
                  const DataParallel&) { return Loss(toy_loss(net.toy(part), part).sum() * factor, part.size()); },
      .before_step =
          [&](const NormedNet&, const DataParallel& parallel) {
            factor = parallel.steps_taken() % 280 >= 50 ? 2 : 1;
            if (announces && parallel.steps_taken() == 50) parallel.forget_recordings();
          }};
  announces = true;
  EXPECT_LT(experiment.expect_equal_to_eager().bodies, 12);

  announces = false;
  const ToyNet net;
  const Communicator world = Communicator::alone();
  const DataParallel parallel(world, net, Sgd(net.parameters()), {.capture = true});
  const std::string error = error_of([&] {
    for (Step& step : parallel.steps(DataLoader(world, toy_data(300), {.global_batch = 2}).epoch(0))) {
      for (const Batch& part : step.parts()) step.backward(Loss(toy_loss(net(part), part).sum() * factor, part.size()));
      step.commit();
      factor = parallel.steps_taken() >= 50 ? 2 : 1;
    }
  });
  EXPECT_THAT(error, AllOf(HasSubstr("up to 127 replays have not done what"), HasSubstr("forget_recordings()")));
}

TEST(Capture, AnOpsOptionsMayChangeBetweenEpochs) {
  bool is_late = false;
  Generator rng{1};
  const std::array dropouts{nn::Dropout{0.1, rng}, nn::Dropout{0.1, rng}, nn::Dropout{0.5, rng}};
  const std::vector<std::function<Variable(const Variable&)>> changing_ops{
      [&](const Variable& x) { return dropouts[is_late ? 1 : 0](x); },
      [&](const Variable& x) { return dropouts[is_late ? 2 : 0](x); },
      [&](const Variable& x) { return x - unsqueeze(is_late ? max(x, {1}) : min(x, {1}), 1) * x; },
      [&](const Variable& x) { return attention(x, x, x, {.scale = is_late ? 2.0 : 1.0}); }};
  for (const auto& op : changing_ops) {
    const Experiment experiment{
        .body = [&](const NormedNet& net, const Batch& part,
                    const DataParallel&) { return toy_loss(op(net.toy(part)), part); },
        .before_step = [&](const NormedNet&,
                           const DataParallel& parallel) { is_late = parallel.steps_taken() % 40 >= 20; }};
    EXPECT_LT(experiment.expect_equal_to_eager().bodies, 10);
  }
}

struct Unlisted {
  static constexpr std::string_view name = "unlisted";
  Tensor output;
  double value = 0;
  static void tensors(auto& self, auto&& /*reads*/, auto&& writes) { writes(self.output); }
};

TEST(Capture, APrimitiveThatDoesNotListItsNumbersRunsEagerly) {
  const KernelRegistration kernel(
      DeviceKind::cpu, +[](const Unlisted& op, const Stream&) { op.output.fill(op.value); });
  const auto body = [](const NormedNet& net, const Batch& part, const DataParallel&) {
    launch(Unlisted{Tensor::empty({1}), 1});
    return net.loss(part);
  };
  EXPECT_THAT(Experiment{.body = body}.run(true).plan, HasSubstr("unlisted does not list its numbers()"));
}

TEST(Capture, TwoLoopsOverTheSameShapesKeepTheirOwnRecordings) {
  const auto train = [](bool capture) {
    return weights_on(2, [&](const Communicator& world) {
      const ToyNet net;
      const DataParallel parallel(world, net, Sgd(net.parameters()), {.capture = capture});
      for (Step& step : parallel.steps(DataLoader(world, toy_data(200), {.global_batch = 8}).epoch(0))) {
        if (parallel.steps_taken() == 20 && world.rank() == 1) {
          step.veto();
        } else if (parallel.steps_taken() < 12) {
          for (const Batch& part : step.parts()) step.backward(toy_loss(net(part), part));
        } else {
          for (const Batch& part : step.parts()) step.backward(toy_loss(-net(part), part));
        }
        step.commit();
      }
      return net.state();
    });
  };
  EXPECT_TRUE(is_close(train(true), train(false), 0));
}

TEST(Capture, EverChangingShapesShareOnePool) {
  Generator rng{1};
  const nn::Linear layer{64, 512, rng};
  const Communicator world = Communicator::alone();
  const DataParallel parallel(world, layer, Sgd(layer.parameters()), {.capture = true});
  const auto take_steps = [&](int64_t rows) {
    for (int repeat = 0; repeat < 5; ++repeat) {
      Step step = parallel.open_step({{{{"x", Tensor::ones({rows, 64})}}, arange(rows)}});
      for (const Batch& part : step.parts()) step.backward(Loss(sum(tanh(layer(part["x"])), {1})));
      step.commit();
    }
    const MemoryUse use = memory_use(cpu);
    return use.live_bytes + use.cached_bytes;
  };
  const int64_t after_one = take_steps(512);
  for (int64_t rows = 511; rows > 470; --rows) EXPECT_LT(take_steps(rows) - after_one, 512 * 512);
  EXPECT_THAT(parallel.plan(), HasSubstr("32 of this rank's 210 parts"));
}

}  // namespace
}  // namespace paddle_dp::test
