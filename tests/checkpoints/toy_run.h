#pragma once

#include <gmock/gmock.h>

#include "tests/executor/toy_problem.h"
#include "tests/support/errors.h"
#include "tests/support/ranks.h"
#include "tests/support/scratch_dir.h"
#include "tests/support/tensors.h"

namespace paddle_dp::test {

/// A run in float16 with dropout, a sparse table, a schedule, and a loss scale that both grows and overflows.
/// An epoch has six steps.
struct ToyRun {
  struct End {
    NamedTensors weights;
    int64_t steps_run = 0, steps_skipped = 0;
    std::vector<double> epoch_losses;
  };

  End fit(const Communicator& world, int64_t steps) const {
    const ToyNet net(Generator{2}, true, 0.2);
    const AdamW optimizer(net.parameters(), {0.05});
    optimizer.set_schedule(cosine_schedule(30, 3));
    End end;
    const Callback notes{
        .after_step = [&](const Trainer& trainer, const StepResult&) { ++end.steps_run, after_step(trainer); },
        .after_epoch = [&](const Trainer&,
                           const Scores& scores) { end.epoch_losses.push_back(scores.at("train_loss")); }};
    DataParallelOptions parallel{.scaler = LossScaler({.initial_scale = 0x1p18, .growth_interval = 3}),
                                 .checkpoints = checkpoints,
                                 .shards = shards};
    if (has_own_folders) parallel.checkpoints.folder /= std::to_string(world.rank());
    const Trainer trainer(world, net, optimizer, {net, toy_loss}, {float16, parallel, {notes}});
    trainer.fit(DataLoader(world, toy_data(45), {.global_batch = 8}), {.epochs = std::nullopt, .steps = steps});
    end.weights = net.state();
    end.steps_skipped = trainer.parallel().steps_skipped();
    return end;
  }

  /// What the last rank ends with.
  End fit(int ranks, int64_t steps) const {
    End last;
    run_ranks(ranks, [&](const Communicator& world) {
      const End end = fit(world, steps);
      if (world.rank() == ranks - 1) last = end;
    });
    return last;
  }

  /// Expects both of two ranks to fail with such a message.
  void expect_error(const testing::Matcher<std::string>& message) const {
    run_ranks(2, [&](const Communicator& world) { EXPECT_THAT(error_of([&] { fit(world, 30); }), message); });
  }

  CheckpointOptions checkpoints{};
  bool has_own_folders = false;
  int shards = 0;
  std::function<void(const Trainer&)> after_step = [](const Trainer&) {};
};

inline std::vector<std::string> names_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder))
    names.push_back(path.filename());
  std::ranges::sort(names);
  return names;
}

/// The bytes of every file below `folder`.
inline std::map<std::string, std::string> contents_of(const std::filesystem::path& folder) {
  std::map<std::string, std::string> contents;
  for (const std::filesystem::path& path : std::filesystem::recursive_directory_iterator(folder))
    contents[path] = is_directory(path) ? "" : read_file(path);
  return contents;
}

}  // namespace paddle_dp::test
