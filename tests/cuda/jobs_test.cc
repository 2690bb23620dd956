// Whole jobs of the unchanged programs, on the doubles of CUDA and NCCL.
#include <csignal>

#include "tests/cuda/card_training.h"
#include "tests/jobs/two_hosts.h"
#include "tests/models/replayed_recipes.h"

namespace paddle_dp::test {
namespace {

Words on_doubles(const ScratchDir& folder, const Words& program) {
  return Words{"env", "LD_PRELOAD=" + built("tests/lib/libgpu_doubles.so"), "TMPDIR=" + folder.path().string()} +
         program;
}

// An empty file hides a real driver from the launcher, which then takes the variable's word for the cards.
Environment with_cards(int count, const ScratchDir& folder) {
  folder.write("libcuda.so.1", "");
  std::string cards = "0";
  for (int card = 1; card < count; ++card) cards += fmt::format(",{}", card);
  return {{"CUDA_VISIBLE_DEVICES", cards}, {"LD_LIBRARY_PATH", folder.path()}};
}

class GpuJob : public testing::Test {
 protected:
  Outcome launch(int cards, const Words& program, const std::string& flags = "") const {
    return run(launch_command("--log_dir '' " + flags, on_doubles(folder, program)), {with_cards(cards, folder)});
  }
  Outcome alone(const std::string& setting, const Words& program) const {
    return run(on_doubles(folder, Words{setting} + program), {{{"CUDA_VISIBLE_DEVICES", "0"}}});
  }
  void expect_trains(int cards, const Words& program, double tolerance = 1e-4) const {
    expect_like_cpu(launch(cards, with_report(program, folder)), program, folder, cards, "nccl", tolerance);
  }
  // Each rank ends by itself: the launcher does not learn that one has failed.
  Outcome launch_scenario(const std::string& scenario, const std::string& setting = "UNUSED=") const {
    return launch(3, Words{setting} + shell(R"("$0" "$1"; true)") + Words{built("tests/bin/gpu_rank"), scenario});
  }
  Words text_training(const std::string& program, const std::string& flags) const {
    return Words{built("bin/" + program), "--data", folder.write("text", two_letter_words(1500)), "--steps", "3"} +
           launcher::split_words(flags);
  }

  const ScratchDir folder;
  const Words check{built("bin/paddle-dp-check")};
};

class GpuRanks : public GpuJob, public testing::WithParamInterface<int> {};

TEST_P(GpuRanks, PassTheChecksOfCollectivesAndTraining) {
  EXPECT_THAT(launch(GetParam(), check + Words{"collectives", "training"}),
              Ended(0, AllOf(HasSubstr("back end: nccl 2."), HasSubstr("verdict: PASSED on gpu"))));
}

TEST_P(GpuRanks, TrainTheMlpAsTheCpuDoes) { expect_trains(GetParam(), mnist_training(folder)); }

TEST_P(GpuRanks, TrainWord2vecAsTheCpuDoes) {
  expect_trains(GetParam(), text_training("train-word2vec", "--subsampling 0 --batch 64 --width 16"));
}

TEST_P(GpuRanks, TrainAKeyedTableAsTheCpuDoes) {
  std::string log = "click,item,place\n";
  for (int i = 0; i < 60; ++i) log += fmt::format("{},item{},place{}\n", i % 3 / 2, i % 6, i * i % 23);
  const std::array models{"dlrm", "deepfm", "dcn-v2"};
  expect_trains(GetParam(),
                Words{built("bin/train-ctr"), "--data", folder.write("log", log), "--model", models[GetParam() / 3]} +
                    launcher::split_words(
                        "--steps 4 --batch 14 --hidden 4 --cvm --min-count 2 --clip-norm 0.1 --optimizer momentum"));
}

INSTANTIATE_TEST_SUITE_P(OnDoubles, GpuRanks, testing::Values(2, 3, 8));

TEST_F(GpuJob, ACollectiveKeepsTheOrderOfTheCallersStream) {
  EXPECT_THAT(launch_scenario("sum-on-own-stream"), Ended(0, HasSubstr("[rank 2] a quarter of the sum is 1.5")));
}

class ReplayedOnCards : public GpuJob, public testing::WithParamInterface<std::string> {};

TEST_P(ReplayedOnCards, ARecipeGivesTheEagerBits) {
  expect_replay_equals_eager(GetParam(), folder, [&](const Words& program) { return launch(2, program); });
}

INSTANTIATE_TEST_SUITE_P(OnDoubles, ReplayedOnCards, testing::ValuesIn(replayed_recipes));

TEST_F(GpuJob, ReplaysPassTheirCheckAndDoWithoutGraphsIfCudaRefusesThem) {
  EXPECT_THAT(launch(3, check + Words{"replay"}), Ended(0, HasSubstr("verdict: PASSED on gpu")));
  EXPECT_THAT(alone("CARD_DOUBLE_FAILS=cudaStreamEndCapture:901", check + Words{"replay"}),
              Ended(1, AllOf(HasSubstr("replayed without a graph"), HasSubstr("no graph was made"),
                             Not(HasSubstr("the losses")))));
}

TEST_F(GpuJob, TheOtherModelsTrainAsOnTheCpu) {
  expect_trains(2, mnist_training(folder, "--steps 2 --model cnn --amp fp16 --loss-scale 128"), 5e-3);
  expect_trains(2, {built("bin/train-resnet"), "--data", write_idx_folder(folder), "--steps", "2", "--batch", "4"});
  expect_trains(
      2, text_training("train-gpt",
                       "--batch 3 --context 8 --depth 1 --width 16 --dropout 0.1 --held-out-windows 2 --sample 2"));
  expect_trains(2, text_training("train-lstm", "--batch 3 --context 8 --width 16 --held-out-windows 2 --sample 2"));
}

TEST_F(GpuJob, ADenseStepWaitsForTheCardOnceAndAllocatesNothing) {
  const auto counts = [&](int steps) {
    const Outcome outcome =
        launch(2, mnist_training(folder, fmt::format("--amp fp16 --loss-scale 128 --steps {}", steps)));
    std::smatch match;
    EXPECT_TRUE(
        std::regex_search(outcome.output, match, std::regex("card 1: ([0-9]+) downloads, ([0-9]+) allocations")));
    return std::pair(std::stoi(match.str(1)), std::stoi(match.str(2)));
  };
  const auto [few_downloads, few_allocations] = counts(16);  // The final check takes up to as many batches.
  const auto [downloads, allocations] = counts(36);
  EXPECT_EQ(downloads - few_downloads, 20);
  EXPECT_LT(allocations - few_allocations, 10);  // How far the loader gets ahead varies.
}

TEST_F(GpuJob, BucketsGoAsReduceScatterAndAllGatherOnAnyNumberOfRanks) {
  EXPECT_THAT(launch(7, Words{"NCCL_DEBUG=TRACE"} + mnist_training(folder, "--steps 2")),
              Ended(0, AllOf(HasSubstr("ncclReduceScatter of"), HasSubstr("ncclAllGather of"),
                             Not(HasSubstr("ncclReduce of")))));
}

// The weights alone have 4.9 MB.
TEST_F(GpuJob, AModelThatIsLargerThanACardIsRefusedUnlessItIsSharded) {
  const Words program = text_training("train-gpt", "--batch 8 --context 4 --depth 24 --width 64 --held-out-windows 3");
  const Words capped{"CARD_DOUBLE_MEMORY=4600000"};
  EXPECT_THAT(launch(8, capped + program), Ended(1, AllOf(HasSubstr("does not fit"), HasSubstr("--shard-parameters"))));
  const Words sharded = with_report(program, folder) + Words{"--shard-parameters", "--save", folder / "weights"};
  expect_like_cpu(launch(8, capped + sharded), program, folder, 8, "nccl");
}

TEST_F(GpuJob, ShardedWeightsAreGatheredIn16Bits) {
  const Words program = text_training(
      "train-gpt", "--batch 3 --context 4 --depth 9 --width 16 --held-out-windows 1 --amp bf16 --shard-parameters");
  const Outcome outcome = launch(2, Words{"NCCL_DEBUG=TRACE"} + with_report(program, folder));
  EXPECT_THAT(outcome.output, AllOf(HasSubstr("ncclReduceScatter of 1536 x 4 bytes"),
                                    HasSubstr("ncclAllGather of 3072 x 1 bytes"), Not(HasSubstr("ncclReduce of"))));
  expect_like_cpu(outcome, program, folder, 2, "nccl", 2e-2);
}

TEST_F(GpuJob, CompressedGradientsTravelIn16Bits) {
  for (const auto& [flags, call] : {std::pair("--compress bf16", "ncclAllReduce"),
                                    std::pair("--compress fp16 --sharded-update", "ncclReduceScatter")}) {
    const Words program = mnist_training(folder, fmt::format("--steps 3 --loss-scale 128 {}", flags));
    const Outcome outcome = launch(3, Words{"NCCL_DEBUG=TRACE"} + with_report(program, folder));
    const auto sums_many = [call = call](int bytes) {
      return testing::ContainsRegex(fmt::format("{} of [0-9]{{4,}} x {} bytes", call, bytes));
    };
    EXPECT_THAT(outcome.output, AllOf(sums_many(2), Not(sums_many(4))));
    expect_like_cpu(outcome, program, folder, 3, "nccl", 5e-3);
  }
}

TEST_F(GpuJob, ABucketsWeightsTravelWhileTheNextIsUpdatedAtTheSameRate) {
  const auto step_at = [](int rate) {
    return testing::ContainsRegex(
        fmt::format("(update at the rate {}\n[^\n]*ncclAllGather[^\n]*\n[^\nu]*){{3}}", rate));
  };
  EXPECT_THAT(launch_scenario("update-three-buckets", "NCCL_DEBUG=TRACE").output, AllOf(step_at(1), step_at(2)));
}

TEST_F(GpuJob, AnUploadDoesNotQueueBehindTheCardsWork) {
  EXPECT_THAT(alone("UNUSED=", {built("tests/bin/gpu_rank"), "upload-beside-work"}),
              Ended(0, HasSubstr("landed during the work")));
}

TEST_F(GpuJob, RanksShareACardOnlyWhenAsked) {
  const Words training = check + Words{"training"};
  EXPECT_THAT(launch(1, training, "--gpus 0,0 --share_cards"), Ended(0, HasSubstr("verdict: PASSED on gpu")));
  EXPECT_THAT(launch(2, Words{"FLAGS_selected_gpus=0"} + training),
              Ended(1, AllOf(HasSubstr("ncclCommInitRankConfig failed: NCCL's own text"), HasSubstr("--share_cards"))));
}

TEST_F(GpuJob, UnderMpirunEachRankTakesItsOwnCard) {
  EXPECT_THAT(
      run(under_mpirun(2, on_doubles(folder, check + Words{"training"})), {with_cards(2, folder)}),
      Ended(0, AllOf(HasSubstr("gpu:0, Simulated"), HasSubstr("gpu:1, Simulated"), HasSubstr("PASSED on gpu"))));
}

auto each_survivor_says(const std::string& pattern) {
  const auto says = [&](int rank) {
    return testing::ContainsRegex(fmt::format("error: rank {}: [^\n]*{}", rank, pattern));
  };
  return Ended(0, AllOf(says(0), says(2), Not(HasSubstr("the sum is")), Not(HasSubstr("card double"))));
}

TEST_F(GpuJob, ADeadRankIsNamedAndNoResultIsRead) {
  EXPECT_THAT(launch_scenario("die-before-the-call"), each_survivor_says("rank 1 has died"));
  EXPECT_THAT(launch_scenario("die-during-the-call"), each_survivor_says("rank 1 has died"));
}

TEST_F(GpuJob, AnAbortedCollectiveFailsEveryLaterRead) {
  EXPECT_THAT(launch_scenario("read-after-an-abort"), each_survivor_says("rank 1 has died"));
}

TEST_F(GpuJob, AStuckCardEndsAtTheDeadline) {
  EXPECT_THAT(launch_scenario("stall-on-the-card", "PADDLE_DP_TIMEOUT=3"), each_survivor_says("stuck"));
}

TEST_F(GpuJob, DisagreeingCallsAreAnError) {
  EXPECT_THAT(launch_scenario("disagree"), each_survivor_says("the ranks disagree"));
}

TEST_F(GpuJob, AFailureOfNcclNamesTheCallTheRankAndTheCard) {
  EXPECT_THAT(
      launch(2, Words{"CARD_DOUBLE_FAILS=ncclBroadcast:2"} + check + Words{"training"}),
      Ended(1, testing::ContainsRegex("rank . on gpu:.: ncclBroadcast failed: NCCL's own text: and its details")));
  EXPECT_THAT(launch_scenario("stall-on-the-card", "CARD_DOUBLE_FAILS=ncclCommGetAsyncError:6"),
              each_survivor_says("NCCL's own text"));
}

TEST_F(GpuJob, AFailureOfALibraryNamesTheCallTheRankAndTheCard) {
  const auto fails = [&](const std::string& call) {
    return alone("CARD_DOUBLE_FAILS=" + call, check + Words{"training", "--device", "gpu"});
  };
  const auto says = [](const std::string& call, const std::string& text) {
    return Ended(1, AllOf(HasSubstr("rank 0 on gpu:0: " + call + " failed: "), HasSubstr("own text"), HasSubstr(text)));
  };
  EXPECT_THAT(fails("cudaGetDeviceCount:35"), says("cudaGetDeviceCount", "Install a driver for CUDA"));
  EXPECT_THAT(fails("cudaLaunchKernel:209"), says("cudaLaunchKernel", "CMAKE_CUDA_ARCHITECTURES"));
  EXPECT_THAT(fails("cublasLtMatmul:13"), says("cublasLtMatmul", "cuBLAS"));
  EXPECT_THAT(fails("cudnnBackendExecute:5000"), says("cudnnBackendExecute", "and its details"));
}

TEST_F(GpuJob, WhatALibraryDoesNotSupportRunsOnOurOwnKernelsWithOneWarning) {
  for (const auto& [refusal, primitive] :
       {std::pair("cublasLtMatmul:15", "matmul"), std::pair("cudnnBackendExecute:3000", "convolution")}) {
    const Outcome outcome = alone(fmt::format("CARD_DOUBLE_FAILS={}", refusal), check + Words{"training"});
    const std::string warning = " runs on a plain kernel";
    EXPECT_THAT(outcome, Ended(0, AllOf(HasSubstr("PASSED on gpu"), HasSubstr(primitive + warning))));
    EXPECT_EQ(outcome.output.find(warning), outcome.output.rfind(warning));
  }
}

TEST_F(GpuJob, AutoDoesNotTakeTheCpuForAFailingDriver) {
  EXPECT_THAT(alone("CARD_DOUBLE_FAILS=cudaGetDeviceCount:35", check + Words{"training"}),
              Ended(1, AllOf(HasSubstr("Install a driver"), HasSubstr("--device cpu"))));
  EXPECT_THAT(alone("CUDA_VISIBLE_DEVICES=", check + Words{"--device", "gpu"}),
              Ended(1, HasSubstr("the driver finds none, and CUDA_VISIBLE_DEVICES is ''")));
}

TEST_F(GpuJob, TheChosenInterfaceReachesNcclWithoutTheLauncher) {
  const Environment variables{{"CUDA_VISIBLE_DEVICES", "0,1"}, {"PADDLE_DP_INTERFACE", "lo"}, {"NCCL_DEBUG", "INFO"}};
  EXPECT_THAT(run(under_mpirun(2, on_doubles(folder, check + Words{"training"})), {variables}),
              Ended(0, HasSubstr("NCCL_SOCKET_IFNAME is =lo\n")));
}

TEST_F(GpuJob, TheDoublesAreStrict) {
  const auto scenario = [&](const std::string& name) { return alone("UNUSED=", {built("tests/bin/gpu_rank"), name}); };
  EXPECT_THAT(scenario("forget-a-wait"), Ended(70, HasSubstr("no event orders them")));
  EXPECT_THAT(scenario("free-a-block-early"), Ended(70, HasSubstr("no event orders them")));
  EXPECT_THAT(scenario("read-the-card").status, testing::AnyOf(128 + SIGSEGV, 128 + SIGBUS));
}

TEST_F(TwoHosts, OfFourGpusEachTrainTheMlpAsTheCpuDoes) {
  for (const char* flags : {"--steps 3", "--steps 3 --shard-within-hosts"}) {
    const Words program = mnist_training(folder(), flags);
    const auto start = [&](int host) -> Process& {
      const Words rank = on_doubles(folder(), with_report(program, folder()));
      return start_on(host, launch_command("--ips h1,h2 --log_dir ''", rank), with_cards(4, folder()));
    };
    Process& second = start(2);
    expect_like_cpu(start(1).wait(), program, folder(), 4, "nccl");
    EXPECT_THAT(second.wait(),
                Ended(0, AllOf(HasSubstr("[rank 4] simulated card 0:"), HasSubstr("[rank 7] simulated card 3:"))));
  }
}

}  // namespace
}  // namespace paddle_dp::test
