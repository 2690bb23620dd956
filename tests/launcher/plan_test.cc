#include "launcher/plan/plan.h"

#include <set>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "launcher/plan/placement.h"
#include "launcher/submit/slurm.h"
#include "tests/support/errors.h"

namespace paddle_dp::launcher {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// Two sockets of four cores with two threads each. The first half of the cards is near the second socket.
Hardware host_with(int gpus) {
  Hardware hardware;
  for (int core = 0; core < 8; ++core) hardware.cores.push_back({core, core + 8});
  for (int card = 0; card < gpus; ++card) {
    hardware.gpus.cards.push_back({"GPU-a" + std::to_string(card) + "ff", card < gpus / 2
                                                                              ? Cpus{4, 5, 6, 7, 12, 13, 14, 15}
                                                                              : Cpus{0, 1, 2, 3, 8, 9, 10, 11}});
  }
  hardware.xpus.absence = "not installed";
  return hardware;
}

Options options_of(const std::string& line, const Environment& environment = {}) {
  return parse_options(split_words(line), environment).value_or(Options());
}

Plan plan_of(const std::string& line, const Environment& environment = {}, int gpus = 0) {
  const Options options = options_of(line, environment);
  const auto is_this_host = [](const std::string& host) { return host == "10.0.0.2"; };
  return make_plan(options, environment, find_cluster(options, environment, is_this_host), host_with(gpus));
}

std::string refusal_of(const std::string& line, const Environment& environment = {}, int gpus = 0) {
  return test::error_of([&] { plan_of(line, environment, gpus); });
}

// What each rank is told in `name`.
Words told(const Plan& plan, const std::string& name = "FLAGS_selected_gpus") {
  Words values;
  for (int index = 0; index < std::ssize(plan.ranks); ++index) {
    values.push_back(variable(rank_variables(plan, {.ports = std::vector<int>(plan.ranks.size())}, index), name));
  }
  return values;
}

TEST(Flags, AllGenerationsOfSpellingMeanTheSame) {
  for (const char* line : {"--ips 10.0.0.1,10.0.0.2 --host 10.0.0.2 --start_port 7000 --devices 1,2 p",
                           "--cluster_node_ips=10.0.0.1,10.0.0.2 --node_ip=10.0.0.2 --started_port=7000 "
                           "--selected_gpus=1,2 --print_config False --log_level 20 p",
                           "--ips '10.0.0.1, 10.0.0.2' --start-port 7000 --gpus 1,2 --run_mode collective "
                           "--sort_ip false --log_level INFO --enable_gpu_log 0 --elastic_level -1 p"}) {
    EXPECT_THAT(preview(plan_of(line, {}, 4)),
                AllOf(HasSubstr("rank 3 on 10.0.0.2, card 2"), HasSubstr("PADDLE_CURRENT_ENDPOINT=10.0.0.2:7001\n"),
                      HasSubstr("PADDLE_TRAINER_ENDPOINTS=10.0.0.1:7000,10.0.0.1:7001,10.0.0.2:7000,10.0.0.2:7001\n"),
                      HasSubstr(" PADDLE_TRAINER_ID=2\n"), HasSubstr(" WORLD_SIZE=4\n"), Not(HasSubstr("rank 1 on"))))
        << line;
  }
  for (const char* line : {"--master head:29400 --nnodes 2 --rank 1 p",
                           "--master-addr head --master-port 29400 --nnodes=2:2 --node-rank 1 p",
                           "--rdzv-backend c10d --rdzv_endpoint head:29400 --nnodes 2 --node_rank=1 p"}) {
    const Cluster cluster = plan_of(line).cluster;
    EXPECT_EQ(cluster.master.text(), "head:29400") << line;
    EXPECT_EQ(cluster.launchers, 2);
    EXPECT_EQ(cluster.index, 1);
  }
}

TEST(Flags, AFlagBeatsItsVariable) {
  const Environment environment{{"PADDLE_NPROC_PER_NODE", "3"}, {"PADDLE_LOG_OVERWRITE", "true"}};
  EXPECT_EQ(plan_of("p", environment).ranks.size(), 3);
  EXPECT_EQ(plan_of("--nproc-per-node 2 p", environment).ranks.size(), 2);
  EXPECT_TRUE(options_of("p", environment).log_overwrite);
  EXPECT_FALSE(options_of("--log_overwrite false p", environment).log_overwrite);
  EXPECT_THAT(refusal_of("p", {{"PADDLE_MAX_RESTART", "many"}}), HasSubstr("(set by PADDLE_MAX_RESTART)"));
}

TEST(Flags, TheProgramKeepsWhatFollowsIt) {
  EXPECT_THAT(plan_of("--dry_run true").command, ElementsAre("true"));
  EXPECT_THAT(plan_of("--dry_run p --help --gpus 9").command, ElementsAre("p", "--help", "--gpus", "9"));
  EXPECT_THAT(plan_of("-- -p").command, ElementsAre("-p"));
  EXPECT_THAT(plan_of("a.py x").command, ElementsAre("python3", "-u", "a.py", "x"));
  EXPECT_THAT(plan_of("-m a.b", {{"PYTHON_EXEC", "py"}}).command, ElementsAre("py", "-u", "-m", "a.b"));
  EXPECT_THAT(plan_of("--no-python a.py").command, ElementsAre("a.py"));
}

TEST(Flags, MistakesAndMissingModesAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--server_num 2 p", "--server_num belongs to parameter-server mode"},
      {"--auto_tuner_json=x p", "--auto_tuner_json belongs to auto-parallel mode"},
      {"--run_mode ps p", "--run_mode ps belongs to a mode"},
      {"--nnodes 2:4 p", "--nnodes 2:4 belongs to elastic mode"},
      {"--nnodes 2 --master etcd://a:1 p", "--master etcd://a:1 belongs to elastic mode"},
      {"--nproc_per_nod 2 p", "unknown flag --nproc_per_nod"},
      {"--nproc_per_node 0 p", "must be from 1 to"},
      {"--nproc_per_node two p", "--nproc_per_node is 'two'"},
      {"--nproc_per_node 2", "no program is named"},
      {"--log_dir", "--log_dir needs a value"},
      {"--grace_period nan p", "--grace_period"},
      {"--nnodes 2 p", "needs --master"},
      {"--nnodes 2 --master a:1 --rank 2 p", "--rank is 2, but --nnodes is 2"},
      {"--nnodes 2 --master a:99999 p", "at most 65535"},
      {"--ips 10.0.0.1,10.0.0.3 p", "this host is not in the list"},
      {"--ips 127.0.0.1,10.0.0.2 p", "has a loopback address"},
      {"--ips 10.0.0.1,10.0.0.2 --nnodes 3 p", "--nnodes is 3, but the host list has 2"},
      {"--backend mpi p", "needs --hostfile"},
  };
  for (const auto& [line, cause] : cases) EXPECT_THAT(refusal_of(line), HasSubstr(cause)) << line;
}

TEST(Flags, AnInheritedEndpointListNamesTheHosts) {
  const Cluster cluster = plan_of("p", {{"PADDLE_TRAINER_ENDPOINTS", "10.0.0.1:5,10.0.0.1:6,10.0.0.2:5"}}).cluster;
  EXPECT_EQ(cluster.master.text(), "10.0.0.1:5");
  EXPECT_EQ(cluster.launchers, 2);
  EXPECT_EQ(cluster.index, 1);
}

TEST(Cards, RanksAreToldPositionsAmongTheVisibleCards) {
  EXPECT_THAT(told(plan_of("p", {}, 4)), ElementsAre("0", "1", "2", "3"));
  EXPECT_THAT(told(plan_of("--gpus 3,1 p", {}, 4)), ElementsAre("3", "1"));
  EXPECT_THAT(told(plan_of("--gpus 3,1 --nproc 1 p", {}, 4)), ElementsAre("3,1"));
  EXPECT_THAT(told(plan_of("--gpus GPU-a2 p", {}, 4)), ElementsAre("2"));
  EXPECT_THAT(told(plan_of("--devices 6,7 p", {{"CUDA_VISIBLE_DEVICES", "4,5,6,7"}}, 4)), ElementsAre("2", "3"));
  EXPECT_THAT(told(plan_of("p", {{"CUDA_VISIBLE_DEVICES", "GPU-a0,GPU-a1"}}, 2)), ElementsAre("0", "1"));
  EXPECT_THAT(told(plan_of("--xpus 5 p", {{"XPU_VISIBLE_DEVICES", "2,5"}}), "FLAGS_selected_xpus"), ElementsAre("1"));
}

TEST(Cards, CpuRanksGetNone) {
  for (const Plan& plan : {plan_of("--devices cpu p", {}, 4), plan_of("p", {{"CUDA_VISIBLE_DEVICES", ""}}),
                           plan_of("p", {{"CUDA_VISIBLE_DEVICES", "-1"}})}) {
    EXPECT_THAT(told(plan), ElementsAre(""));
    EXPECT_THAT(told(plan, "PADDLE_DISTRI_BACKEND"), ElementsAre("gloo"));
  }
  const Plan crowded = plan_of("--nproc 2 p", {}, 1);
  EXPECT_THAT(told(crowded), ElementsAre("", ""));
  EXPECT_THAT(crowded.notes, ElementsAre(HasSubstr("2 ranks outnumber this host's 1 cards")));
}

TEST(Cards, UnknownRepeatedAndInvisibleOnesAreRefused) {
  EXPECT_THAT(refusal_of("--gpus 4 p", {}, 4), HasSubstr("card 4 is unknown"));
  EXPECT_THAT(refusal_of("--gpus 1,GPU-a1 p", {}, 4), HasSubstr("is repeated"));
  EXPECT_THAT(refusal_of("--gpus GPU-a p", {}, 4), HasSubstr("fits 4 cards"));
  EXPECT_THAT(refusal_of("--gpus 0 p", {{"CUDA_VISIBLE_DEVICES", "1,3"}}, 2), HasSubstr("card 0 is not visible"));
  EXPECT_THAT(refusal_of("p", {{"CUDA_VISIBLE_DEVICES", "1,1"}}), HasSubstr("card 1 is repeated"));
  EXPECT_THAT(refusal_of("--xpus 0 p"), HasSubstr("there is no driver (not installed)"));
  EXPECT_THAT(refusal_of("--gpus 0 --nproc 2 p", {}, 4), HasSubstr("--share_cards"));
}

TEST(Cards, SharingOneMakesRanksLookLikeHostsToNccl) {
  const Plan plan = plan_of("--share_cards --gpus 1 --nproc 2 p", {}, 2);
  EXPECT_THAT(told(plan), ElementsAre("1", "1"));
  EXPECT_THAT(told(plan, "NCCL_HOSTID"), ElementsAre("rank0", "rank1"));
}

TEST(Cards, EachTaskOfSrunTakesItsOwn) {
  Environment step{{"SLURM_STEP_NUM_TASKS", "9"}, {"SLURM_STEP_TASKS_PER_NODE", "1,4(x2)"},
                   {"SLURM_NODEID", "2"},         {"SLURM_PROCID", "8"},
                   {"SLURM_LOCALID", "3"},        {"SLURM_STEP_NODELIST", "n[1-3]"}};
  EXPECT_THAT(told(plan_of("p", step, 4)), ElementsAre("3"));
  EXPECT_THAT(plan_of("p", step, 4).ranks.at(0).share.cpus, ElementsAre(2, 3, 10, 11));
  step.insert({{"SLURM_GPUS_PER_TASK", "1"}, {"CUDA_VISIBLE_DEVICES", "3"}});
  EXPECT_THAT(told(plan_of("p", step, 1)), ElementsAre("0"));
}

TEST(Cores, ARankRunsNearItsCard) {
  const Plan plan = plan_of("p", {}, 4);
  EXPECT_THAT(plan.ranks.at(0).share.cpus, ElementsAre(4, 5, 12, 13));
  EXPECT_THAT(plan.ranks.at(3).share.cpus, ElementsAre(2, 3, 10, 11));
  EXPECT_THAT(plan_of("--bind_cores false p", {}, 4).ranks.at(0).share.cpus, ElementsAre());
}

TEST(Cores, SharesNeverOverlapAndNoRankGoesWithout) {
  const auto cpus = rc::gen::container<Cpus>(rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, 16)));
  EXPECT_TRUE(rc::check([&] {
    const auto neighbourhoods = *rc::gen::container<std::vector<Cpus>>(3, cpus);
    std::vector<Cpus> near(*rc::gen::inRange(1, 12));
    for (Cpus& entry : near) {
      entry = *rc::gen::elementOf(neighbourhoods);
      std::ranges::sort(entry);
    }
    std::set<int> used;
    for (const CoreShare& share : share_cores(host_with(0).cores, near)) {
      RC_ASSERT(share.cpus.empty() == (near.size() > 8));
      for (const int cpu : share.cpus) RC_ASSERT(used.insert(cpu).second);
    }
  }));
}

TEST(Words, QuotingAndSplittingUndoEachOther) {
  EXPECT_TRUE(rc::check([](const Words& words) { RC_ASSERT(split_words(shell_line(words)) == words); }));
}

TEST(Slurm, TheScriptAsksForWhatTheFlagsNeed) {
  EXPECT_THAT(
      batch_script(options_of("--submit slurm --nnodes 2 --gpus 0,1 --sbatch_args \"-t 5 --comment='a b'\" "
                              "--setup 'module load cuda' --max_restart 1 bin/train '$x'"),
                   "/opt/paddle-launch"),
      AllOf(testing::StartsWith("#!/bin/bash\n#SBATCH --job-name=train\n#SBATCH --nodes=2\n#SBATCH --gpus-per-node=2\n"
                                "#SBATCH --ntasks-per-node=2\n#SBATCH -t 5 \"--comment=a b\"\n"),
            testing::EndsWith("\nmodule load cuda\nexec /opt/paddle-launch --max_restart 1 bin/train '$x'\n")));
}

}  // namespace
}  // namespace paddle_dp::launcher
