#include <csignal>

#include <paddle_dp/safetensors.h>

#include "tests/checkpoints/toy_run.h"

namespace paddle_dp::test {
namespace {

using testing::ElementsAre;

TEST(Resume, MidEpochAndAtAnEpochsEndGivesTheBitsOfTheUnbrokenRun) {
  const ToyRun::End unbroken = ToyRun{}.fit(2, 24);
  EXPECT_GT(unbroken.steps_skipped, 0);
  const ScratchDir dir;
  const ToyRun run{{.folder = dir / "new/folder", .every = 4, .keep = 2}};
  for (const int64_t steps : {5, 12, 20}) run.fit(2, steps);
  const ToyRun::End resumed = run.fit(2, 24);
  EXPECT_TRUE(is_close(resumed.weights, unbroken.weights, 0));
  EXPECT_EQ(resumed.steps_run, 4);
  EXPECT_EQ(resumed.steps_skipped, unbroken.steps_skipped);
  EXPECT_THAT(resumed.epoch_losses, ElementsAre(unbroken.epoch_losses.back()));
  EXPECT_THAT(names_in(dir / "new/folder"), ElementsAre("lock", "step-000000020", "step-000000024"));
  EXPECT_EQ(run.fit(3, 24).steps_run, 0);
}

TEST(Resume, ATiedWeightMayHaveBeenStoredUnderAnyOfItsNames) {
  struct Tied : nn::Module {
    Tied(const char* first, const char* second) : weight(add_parameter(first, Tensor::ones({3}))) {
      add_parameter(second, weight);
    }
    Variable weight;
  };
  const auto train = [](const Tied& net, const std::filesystem::path& folder, int64_t steps) {
    const DataParallel parallel(Communicator::alone(), net, Adam(net.parameters(), {0.1}),
                                {.checkpoints = {folder, 1}});
    while (parallel.steps_taken() < steps) {
      Step step = parallel.open_step({Batch{.ids = arange(1)}});
      step.backward(Loss(net.weight * net.weight));
      step.commit();
    }
    return net.weight.value();
  };
  const ScratchDir dir;
  train({"head.weight", "table.weight"}, dir / "broken", 2);
  EXPECT_TRUE(
      is_close(train({"table.weight", "head.weight"}, dir / "broken", 4), train({"a", "b"}, dir / "whole", 4), 0));
}

TEST(Resume, AReproducibleRunKeepsItsBitsWhenTheRanksChange) {
  const ScratchDir dir;
  ToyRun run{.checkpoints = {dir.path()}, .shards = 4};
  run.fit(3, 5), run.fit(1, 12), run.fit(4, 20);
  EXPECT_TRUE(is_close(run.fit(2, 24).weights, ToyRun{.shards = 4}.fit(1, 24).weights, 0));
  run.shards = 2;
  run.expect_error(
      testing::HasSubstr("that run was reproducible in 4 sample groups, and this one is reproducible in 2"));
}

TEST(Resume, SignalsSaveAllRanksAtOneStepAndSigtermStopsThem) {
  const ScratchDir dir;
  ToyRun run{{.folder = dir.path(), .every = 0, .on_signals = true}};
  run.after_step = [](const Trainer& trainer) {
    const int64_t step = trainer.parallel().steps_taken();
    if (trainer.world().rank() == 1 && (step == 3 || step == 8)) std::raise(step == 3 ? SIGUSR1 : SIGTERM);
    barrier(trainer.world());  // The ranks are threads, and so all hear the signal.
  };
  EXPECT_EQ(run.fit(2, 20).steps_run, 8);
  EXPECT_THAT(names_in(dir.path()), ElementsAre("lock", "step-000000003", "step-000000008"));
  EXPECT_EQ(std::signal(SIGTERM, SIG_DFL), SIG_DFL);
  EXPECT_TRUE(is_close(run.fit(2, 20).weights, ToyRun{}.fit(2, 20).weights, 0));
}

TEST(Resume, TheHostWithTheNewestCheckpointSendsItToTheOthers) {
  const ScratchDir dir;
  const ToyRun run{{.folder = dir.path(), .every = 4}, true};
  run.fit(3, 10);
  std::filesystem::remove_all(dir / "0");
  std::filesystem::remove_all(dir / "1/step-000000010");
  const ToyRun::End end = run.fit(3, 11);
  EXPECT_EQ(end.steps_run, 1);
  EXPECT_TRUE(is_close(end.weights, ToyRun{}.fit(3, 11).weights, 0));
  EXPECT_THAT(names_in(dir / "0"), ElementsAre("lock", "step-000000010", "step-000000011"));
}

TEST(Resume, AHandWrittenLoopSeesEachSampleOnceWhetherItsSourceSeeksOrNot) {
  for (const bool seeks : {true, false}) {
    const ScratchDir dir;
    const Communicator world = Communicator::alone();
    const DataLoader data(world, toy_data(10), {.global_batch = 3, .shuffle = false, .prefetch = 1});
    std::vector<int64_t> seen;
    for (const int64_t last_step : {2, 4, 7, 8}) {
      const ToyNet net;
      const DataParallel parallel(world, net, Sgd(net.parameters()), {.checkpoints = {dir.path()}});
      while (!parallel.was_stopped()) {
        const BatchSource source = data.epoch(parallel.position().epoch);
        for (Step& step : parallel.steps(seeks ? source : [&] { return source(); })) {
          for (const Batch& part : step.parts())
            std::ranges::copy(part.ids.values<int64_t>(), std::back_inserter(seen));
          step.commit();
          if (parallel.steps_taken() == last_step) parallel.request_stop();
        }
      }
    }
    EXPECT_THAT(seen, ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9));
  }
}

TEST(Resume, EarlyStoppingTheBestModelAndAChangedRateSurvive) {
  const auto fit = [](const std::string& folder, int64_t epochs) {
    const Communicator world = Communicator::alone();
    const ToyNet net;
    const Callback slows{.after_epoch = [](const Trainer& trainer, const Scores&) {
      trainer.optimizer().set_learning_rate(0.9 * trainer.optimizer().learning_rate());
    }};
    const Trainer trainer(world, net, Adam(net.parameters(), {0.1}), {net, toy_loss},
                          {.parallel = {.checkpoints = {folder}},
                           .callbacks = {slows, early_stopping({"loss"}, 3), restore_best_model({"loss"})}});
    trainer.fit(DataLoader(world, toy_data(8), {.global_batch = 4}),
                {.epochs = epochs, .validation = DataLoader(world, toy_data(50, 9), {.global_batch = 25})});
    return std::pair(trainer.epochs(), net.state());
  };
  const auto [epochs, weights] = fit("", 100);
  const ScratchDir dir;
  fit(dir.path(), epochs - 1);
  for (int again = 0; again < 2; ++again) {
    const auto resumed = fit(dir.path(), 100);
    EXPECT_EQ(resumed.first, epochs);
    EXPECT_TRUE(is_close(resumed.second, weights, 0));
  }
}

TEST(Resume, ANewDaysDataContinuesWithYesterdaysWeightsAndOptimizer) {
  const auto fit = [](const CheckpointOptions& checkpoints, const std::vector<uint64_t>& days) {
    const Communicator world = Communicator::alone();
    const ToyNet net;
    const Variable outside = Variable::parameter(Tensor::full({1}, 1));
    const Adam optimizer(net.parameters(), {0.05});
    optimizer.add_group({outside}, {});
    const Trainer trainer(world, net, optimizer, {[&](const Batch& part) { return net(part) * outside; }, toy_loss},
                          {.parallel = {.checkpoints = checkpoints}});
    const auto data = [&](int64_t day) {
      return DataLoader(world, toy_data(20, days[day]), {.global_batch = 4}).epoch(0);
    };
    trainer.fit(data, {.epochs = std::ssize(days)});
    return net.state();
  };
  const ScratchDir dir;
  fit({dir / "monday"}, {1});
  for (const char* source : {"monday", "monday/step-000000005"})
    EXPECT_TRUE(is_close(fit({.continue_from = dir / source}, {2}), fit({}, {1, 2}), 0));
  EXPECT_THAT(error_of([&] { fit({.continue_from = dir / "sunday"}, {2}); }),
              testing::HasSubstr("sunday: has no checkpoint to continue from"));
}

}  // namespace
}  // namespace paddle_dp::test
