// Keyed tables in checkpoints, bases and deltas.
#include <thread>

#include "executor/table/served_rows.h"
#include "tests/executor/keyed_run.h"

namespace paddle_dp::test {
namespace {

using testing::HasSubstr;

std::string bytes_after(int ranks, int64_t steps, const CheckpointOptions& checkpoints = {}, bool own_folders = false) {
  const ScratchDir folder;
  run_ranks(ranks, [&](const Communicator& world) {
    CheckpointOptions own = checkpoints;
    if (own_folders) own.folder /= std::to_string(world.rank());
    const EvictingRun run(world, own);
    run.fit(steps);
    const KeyedTableSize size = run.net.words.size();
    EXPECT_TRUE(size.evicted_by_limit > 0 && size.evicted_by_shrink > 0 && size.candidates > 0);
    EXPECT_GT(run.trainer.parallel().steps_skipped(), 0);
    save_model(world, run.net, folder / "model");
  });
  return read_file(folder / "model");
}

TEST(KeyedCheckpoints, GiveTheSameBitsOnAnyRanksAndAcrossResumes) {
  const std::string unbroken = bytes_after(1, 22);
  EXPECT_TRUE(bytes_after(5, 22) == unbroken);
  for (const bool own_folders : {false, true}) {
    const ScratchDir folder;
    const CheckpointOptions checkpoints{.folder = folder.path(),
                                        .key = own_folders ? std::optional(EncryptionKey{}) : std::nullopt};
    bytes_after(3, 13, checkpoints, own_folders);
    bytes_after(1, 17, checkpoints, own_folders);
    EXPECT_TRUE(bytes_after(2, 22, checkpoints, own_folders) == unbroken);
  }
}

TEST(KeyedCheckpoints, AnotherModelIsRefused) {
  const ScratchDir folder;
  bytes_after(1, 13, {.folder = folder.path()});
  const Communicator world = Communicator::alone();
  Generator rng(1);
  const nn::KeyedTable table(world, 3, rng);
  EXPECT_THAT(error_of([&] { load_model(world, table, folder.path()); }), HasSubstr("it has no keyed table weight"));
  EXPECT_THAT(error_of([&] { load_model(world, ToyNet(), folder.path()); }), HasSubstr("it has 2 keyed table(s)"));
}

// A base at step 6, and a delta and a base at the steps 9, 14 and 21.
class KeyedExports : public testing::Test {
 protected:
  KeyedExports() {
    run_ranks(3, [&](const Communicator& world) {
      const EvictingRun run(world, {.folder = folder / "checkpoints"});
      for (const int steps : {6, 9, 14, 21}) {
        run.fit(steps);
        save_delta(world, run.net, delta(steps));
        save_model(world, run.net, base(steps));
      }
    });
  }

  std::string base(int steps) const { return folder / ("base" + std::to_string(steps)); }
  std::string delta(int steps) const { return folder / ("delta" + std::to_string(steps)); }

  ScratchDir folder;
};

TEST_F(KeyedExports, DeltasInOrderGiveEachNextBaseExactly) {
  const NamedTensors some = load_safetensors(delta(14)).tensors;
  EXPECT_GT(some.at("words.removed").numel(), 0);
  EXPECT_EQ(some.at("words.decays").numel(), 1);
  EXPECT_LT(load_safetensors(delta(9)).tensors.at("words.ids").numel(),
            load_safetensors(base(9)).tensors.at("words.ids").numel());
  run_ranks(2, [&](const Communicator& world) {
    const KeyedNet net(world);
    load_model(world, net, base(6));
    EXPECT_THAT(error_of([&] { load_model(world, net, delta(14)); }), HasSubstr("does not follow the model"));
    for (const int steps : {9, 14, 21}) {
      load_model(world, net, delta(steps));
      EXPECT_TRUE(saved_bytes(world, net, folder) == read_file(base(steps))) << steps;
    }
    EXPECT_THAT(error_of([&] { load_model(world, net, delta(21)); }), HasSubstr("has already"));
    load_model(world, net, base(6));
    load_model(world, net, folder / "checkpoints");
    EXPECT_TRUE(saved_bytes(world, net, folder) == read_file(base(21)));
  });
}

TEST_F(KeyedExports, AChangedNumberIsNoticed) {
  ServedRows served(ExportFile(base(6), {}), "words.weight");
  for (const std::string& path : {delta(9), base(9)}) {
    const Safetensors contents = load_safetensors(path);
    contents.tensors.at("words.weight").values<float>()[0] += 1;
    save_safetensors(path, contents);
  }
  const Safetensors contents = load_safetensors(base(14));
  contents.tensors.at("head.bias").fill(7);
  save_safetensors(base(14), contents);
  EXPECT_THAT(error_of([&] { ExportFile(base(14), {}).read_dense(); }), HasSubstr("do not match their checksum"));
  const Communicator world = Communicator::alone();
  EXPECT_THAT(error_of([&] { load_model(world, KeyedNet(world), base(9)); }), HasSubstr("does not match its digest"));
  EXPECT_THAT(error_of([&] { served.apply(ExportFile(delta(9), {}), [] { ADD_FAILURE(); }); }),
              HasSubstr("is damaged"));
}

TEST_F(KeyedExports, AReaderSeesOneWholeVersionWhileDeltasAreApplied) {
  std::vector<uint64_t> ids;
  for (uint64_t word = 0; word <= 400; ++word) ids.push_back(-word);
  const auto contents = [&](const ServedRows& rows, const std::function<void()>& meanwhile) {
    const ServedRows::Found found = rows.read(ids, meanwhile);
    return concat({found.values, found.counts}, 1).value().to_vector<float>();
  };
  std::map<int, std::vector<float>> expected;
  for (const int steps : {6, 9, 14, 21})
    expected[steps] = contents(ServedRows(ExportFile(base(steps), {}), "words.weight"), [] {});

  ServedRows served(ExportFile(base(6), {}), "words.weight");
  int version = 6;
  const std::jthread reader([&] {
    for (int seen = 0; seen != 21;) {
      const std::vector<float> found = contents(served, [&] { seen = version; });
      ASSERT_EQ(found, expected[seen]);
    }
  });
  for (const int steps : {9, 14, 21}) served.apply(ExportFile(delta(steps), {}), [&] { version = steps; });
  EXPECT_EQ(contents(served, [] {}), expected[21]);
}

// stored/keyed has a checkpoint of `EvictingRun` at step 14 from three ranks, its base at step 9, and the delta
// between.
TEST(KeyedCheckpoints, StoredSamplesOpen) {
  const std::filesystem::path stored = std::filesystem::path(PADDLE_DP_STORED_CHECKPOINTS) / "keyed";
  const ScratchDir folder, checkpoints;
  copy(stored / "checkpoint", checkpoints / "step-000000014");
  run_ranks(2, [&](const Communicator& world) {
    const KeyedNet exported(world);
    load_model(world, exported, stored / "base.safetensors");
    load_model(world, exported, stored / "delta.safetensors");
    const EvictingRun resumed(world, {.folder = checkpoints.path()});
    EXPECT_EQ(resumed.trainer.parallel().steps_taken(), 14);
    EXPECT_GT(resumed.net.words.size().candidates, 0);
    EXPECT_TRUE(saved_bytes(world, resumed.net, folder) == saved_bytes(world, exported, folder));
    resumed.fit(16);
  });
}

}  // namespace
}  // namespace paddle_dp::test
