// The files in stored/ are never written again: later releases must go on reading them.
#include "tests/checkpoints/stored_run.h"
#include "tests/checkpoints/toy_run.h"

namespace paddle_dp::test {
namespace {

const std::filesystem::path stored_samples = PADDLE_DP_STORED_CHECKPOINTS;

void expect_optimizer_as_in_version_1(const CheckpointOptions& checkpoints) {
  const ToyNet net;
  const AdamW optimizer(net.parameters(), {0.05});
  const DataParallel parallel(Communicator::alone(), net, optimizer, {.checkpoints = checkpoints});
  EXPECT_EQ(optimizer.steps(), 9 - parallel.steps_skipped());
  NamedTensors restored;
  for (const auto& [name, parameter] : net.named_parameters()) {
    const ParameterState state = optimizer.state_of(parameter);
    EXPECT_EQ(state.steps, optimizer.steps());
    restored[name + ".exp_avg"] = state.tensors.at(0);
    restored[name + ".exp_avg_sq"] = state.tensors.at(1);
  }
  EXPECT_TRUE(is_close(restored, load_safetensors(stored_samples / "version-1/optimizer.safetensors").tensors, 0));
}

class StoredFormat : public testing::TestWithParam<std::string> {};

// Version 1 was written by one rank, and version 2 by three.
TEST_P(StoredFormat, ACheckpointResumes) {
  const bool is_first = GetParam() == "version-1";
  const NamedTensors weights =
      load_safetensors(stored_samples / GetParam() / (is_first ? "model.safetensors" : "model-00000.safetensors"))
          .tensors;
  for (const bool encrypted : {false, true}) {
    const ScratchDir dir;
    copy(stored_samples / (GetParam() + (encrypted ? "-encrypted" : "")), dir / "step-000000009");
    ToyRun run{{.folder = dir.path()}};
    if (encrypted) run.checkpoints.key = EncryptionKey{};
    EXPECT_TRUE(is_close(run.fit(1, 9).weights, weights, 0));
    if (is_first) expect_optimizer_as_in_version_1(run.checkpoints);
    const ToyRun::End end = run.fit(2, 12);
    EXPECT_EQ(end.steps_run, 3);
    // Other processors round otherwise. The run of version 1 has skipped other steps than today's, as its weights'
    // gradients overflowed in float16.
    EXPECT_TRUE(is_first || is_close(end.weights, ToyRun{}.fit(1, 12).weights, 1e-2));
  }
}

NamedTensors one_epoch_after(const std::string& stored_state, const Communicator& world, bool dgc) {
  const StoredRun restored(world, dgc);
  restored.parallel.restore(read_file(stored_samples / stored_state));
  EXPECT_EQ(restored.parallel.steps_taken(), 3);
  restored.train_one_epoch();
  return restored.net.state();
}

TEST_P(StoredFormat, ASerialisedStateIsRestored) {
  run_ranks(2, [&](const Communicator& world) {
    const StoredRun unbroken(world, false);
    unbroken.train_one_epoch();
    unbroken.train_one_epoch();
    EXPECT_TRUE(is_close(one_epoch_after(GetParam() + ".state", world, false), unbroken.net.state(), 1e-4));
  });
}

// Adam's first changes are all of one size, so the processor's rounding picks those that DGC sends, and a fresh run
// need not meet the stored one. The stored weights are where the release that wrote version 1 goes from its state.
TEST_P(StoredFormat, ASerialisedStateKeepsItsResiduals) {
  const NamedTensors expected = load_safetensors(stored_samples / "after-dgc.safetensors").tensors;
  run_ranks(2, [&](const Communicator& world) {
    EXPECT_TRUE(is_close(one_epoch_after(GetParam() + "-dgc.state", world, true), expected, 1e-4));
  });
}

INSTANTIATE_TEST_SUITE_P(Checkpoints, StoredFormat, testing::Values("version-1", "version-2"));

}  // namespace
}  // namespace paddle_dp::test
