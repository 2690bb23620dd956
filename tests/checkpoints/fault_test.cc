#include <sys/resource.h>

#include <xxhash.h>

#include "executor/checkpoint/manifest.pb.h"
#include "tests/checkpoints/toy_run.h"

namespace paddle_dp::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// A folder with the checkpoints of steps 4 and 8.
class SavedRun : public testing::TestWithParam<std::optional<EncryptionKey>> {
 protected:
  SavedRun() { run.fit(2, 8); }

  void flip_a_bit(const std::string& name, double place) const {
    std::string bytes = read_file(dir / name);
    bytes[static_cast<size_t>(place * static_cast<double>(bytes.size() - 1))] ^= 2;
    dir.write(name, bytes);
  }

  void expect_refused(const ToyRun& other, const testing::Matcher<std::string>& message) const {
    const auto before = contents_of(dir.path());
    other.expect_error(message);
    EXPECT_EQ(contents_of(dir.path()), before);
  }

  ScratchDir dir;
  ToyRun run{{.folder = dir.path(), .every = 4, .key = GetParam(), .settings = {{"the seed", "1"}}}};
};

TEST_P(SavedRun, ADamagedNewestCheckpointIsNamedAndSetAside) {
  const NamedTensors unbroken = ToyRun{}.fit(2, 8).weights;
  const auto expect_passed_over = [&](const std::string& name) {
    testing::internal::CaptureStderr();
    const ToyRun::End end = run.fit(2, 8);
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("damaged checkpoint: " + dir / name));
    EXPECT_EQ(end.steps_run, 4) << name;
    EXPECT_TRUE(is_close(end.weights, unbroken, 0));
  };
  for (const std::string file : {"manifest.pb", "model-00000.safetensors", "optimizer-00001.safetensors"}) {
    const std::string name = "step-000000008/" + file;
    for (const double place : {0.0, 0.01, 0.1, 1.0}) flip_a_bit(name, place), expect_passed_over(name);
    std::filesystem::resize_file(dir / name, 70), expect_passed_over(name);
    std::filesystem::remove(dir / name), expect_passed_over(name);
  }
  dir.write("step-000000008/model-00000.safetensors", read_file(dir / "step-000000004/model-00000.safetensors"));
  expect_passed_over("step-000000008/model-00000.safetensors");
  EXPECT_TRUE(std::filesystem::exists(dir / "step-000000008.damaged/manifest.pb"));
}

TEST_P(SavedRun, WithAllDamagedTheJobStops) {
  flip_a_bit("step-000000004/manifest.pb", 0.5);
  flip_a_bit("step-000000008/model-00000.safetensors", 0.9);
  expect_refused(run, AllOf(HasSubstr("every checkpoint is damaged"), HasSubstr("step-000000004/manifest.pb"),
                            HasSubstr("step-000000008/model-00000.safetensors")));
}

TEST_P(SavedRun, ASaveThatWasCutShortIsClearedAwayAndOtherFilesStay) {
  std::filesystem::rename(dir / "step-000000008", dir / "step-000000008.partial");
  dir.write("notes.partial", "mine");
  dir.write("step-9", "mine");
  EXPECT_EQ(run.fit(2, 5).steps_run, 1);
  EXPECT_THAT(names_in(dir.path()),
              testing::ElementsAre("lock", "notes.partial", "step-000000004", "step-000000005", "step-9"));
}

TEST_P(SavedRun, AFailedWriteReachesEveryRankAndSparesTheOlderCheckpoints) {
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  run.checkpoints.keep = 1;
  run.after_step = [&](const Trainer&) {
    const rlimit tiny{1000, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tiny);
  };
  const auto before = contents_of(dir.path());
  std::array<std::string, 2> errors;
  run_ranks(2, [&](const Communicator& world) { errors[world.rank()] = error_of([&] { run.fit(world, 30); }); });
  setrlimit(RLIMIT_FSIZE, &usual);
  EXPECT_THAT(errors, testing::Each(AllOf(HasSubstr("step-000000012: was not saved"), HasSubstr("File too large"))));
  EXPECT_EQ(contents_of(dir.path()), before);
}

TEST_P(SavedRun, OtherSettingsAndOtherKeysAreRefused) {
  ToyRun other = run;
  other.checkpoints.settings["the seed"] = "2";
  expect_refused(other, HasSubstr("step-000000008: is the checkpoint of another run: the seed was 1, and is now 2"));
  other.checkpoints.key = EncryptionKey{{2}};
  expect_refused(other, HasSubstr(GetParam() ? "manifest.pb: was encrypted with another key" : "is not encrypted"));
  other.checkpoints.key.reset();
  if (GetParam()) expect_refused(other, HasSubstr("manifest.pb: is encrypted, and no key was given"));
}

TEST_P(SavedRun, AnotherModelOrOptimizerIsRefused) {
  const auto error_with = [&](const nn::Module& model, const Optimizer& optimizer) {
    return error_of([&] { DataParallel(Communicator::alone(), model, optimizer, {.checkpoints = run.checkpoints}); });
  };
  const auto before = contents_of(dir.path());
  const ToyNet net;
  EXPECT_THAT(error_with(net.head, AdamW(net.head.parameters())),
              AllOf(HasSubstr("step-000000008: is the checkpoint of another run"), HasSubstr("extra: hidden.bias")));
  EXPECT_THAT(error_with(net, Sgd(net.parameters())), HasSubstr("its optimizer is adamw, and this run's is sgd"));
  EXPECT_THAT(error_with(net, AdamW(net.head.parameters())), HasSubstr(", and this run's does not"));
  EXPECT_TRUE(is_close(net.state(), ToyNet().state(), 0));
  EXPECT_EQ(contents_of(dir.path()), before);
}

INSTANTIATE_TEST_SUITE_P(Checkpoints, SavedRun, testing::Values(std::nullopt, EncryptionKey{{1}}),
                         [](const auto& test) { return test.param ? "Encrypted" : "Plain"; });

TEST(Checkpoints, ANewerFormatIsRefusedAndNotTakenForDamage) {
  const ScratchDir dir;
  const ToyRun run{{.folder = dir.path(), .every = 1}};
  run.fit(1, 2);
  stored::Envelope envelope;
  envelope.set_format_version(3);
  envelope.set_manifest("?");
  envelope.set_checksum(XXH3_64bits_withSeed("?", 1, 3));
  dir.write("step-000000002/manifest.pb", envelope.SerializeAsString());
  run.expect_error(HasSubstr("step-000000002: has format version 3, and this paddle-dp reads up to 2"));
}

TEST(Checkpoints, ASecondJobOnTheFolderAndAFileInItsPlaceAreRefused) {
  const ScratchDir dir;
  const ToyNet net;
  const DataParallel first(Communicator::alone(), net, Sgd(net.parameters()), {.checkpoints = {dir.path()}});
  ToyRun{{dir.path()}}.expect_error(HasSubstr(dir.path().string() + ": another job is using this checkpoint folder"));
  EXPECT_THAT(names_in(dir.path()), testing::ElementsAre("lock"));
  ToyRun{{dir / "lock"}}.expect_error(HasSubstr("lock: cannot hold checkpoints"));
}

TEST(Checkpoints, ASecondJobThatTheLockMissesIsNoticedBeforeAnythingIsDeleted) {
  const ScratchDir dir;
  ToyRun run{{.folder = dir.path(), .every = 4, .keep = 1}};
  run.after_step = [&](const Trainer&) { std::filesystem::create_directory(dir / "step-000000002"); };
  run.expect_error(HasSubstr("step-000000004: was not saved: another job is using this checkpoint folder"));
  EXPECT_THAT(names_in(dir.path()), testing::ElementsAre("lock", "step-000000002"));
}

TEST(Checkpoints, ALoadersOtherDataIsRefusedWithoutAnySetting) {
  const ScratchDir dir;
  const Communicator world = Communicator::alone();
  const auto fit = [&](const DataLoader& data, int64_t steps) {
    const ToyNet net;
    const Trainer trainer(world, net, Sgd(net.parameters()), {net, toy_loss},
                          {.parallel = {.checkpoints = {dir.path()}}});
    return error_of([&] { trainer.fit(data, {.epochs = 9, .steps = steps}); });
  };
  const auto loop = [&](const DataLoader& data) {
    const ToyNet net;
    const DataParallel parallel(world, net, Sgd(net.parameters()), {.checkpoints = {dir.path()}});
    return error_of([&] { parallel.steps(data.epoch(parallel.position().epoch)); });
  };
  const DataLoader own(world, toy_data(20), {.global_batch = 4}), other(world, toy_data(20, 2), {.global_batch = 4});
  ASSERT_EQ(fit(own, 3), "no error");
  EXPECT_THAT(fit(other, 3), HasSubstr("is the checkpoint of another run: the dataset's fingerprint was"));
  EXPECT_THAT(fit(DataLoader(world, toy_data(20), {.global_batch = 5}), 6),
              HasSubstr("the global batch was 4, and is now 5"));
  EXPECT_THAT(loop(other), HasSubstr("in this epoch, the dataset's fingerprint was"));
  EXPECT_EQ(loop(own), "no error");
  EXPECT_EQ(fit(own, 7), "no error");
}

}  // namespace
}  // namespace paddle_dp::test
