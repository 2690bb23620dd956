#include "launcher/plan/plan.h"

#include <set>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "launcher/plan/placement.h"
#include "launcher/plan/slurm_job.h"
#include "launcher/submit/slurm.h"
#include "launcher/submit/srun.h"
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

// Such as "A=1 B=2".
Environment variables(const std::string& line) {
  Environment environment;
  for (const std::string& word : split_words(line)) {
    environment[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  return environment;
}

Plan plan_on(const Hardware& hardware, const std::string& line, const Environment& environment = {}) {
  const Options options = options_of(line, environment);
  const auto is_this_host = [](const std::string& host) { return host == "10.0.0.2"; };
  return make_plan(options, environment, find_cluster(options, environment, is_this_host), hardware);
}

Plan plan_of(const std::string& line, const Environment& environment = {}, int gpus = 0) {
  return plan_on(host_with(gpus), line, environment);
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

TEST(Flags, TheMasterMayBeAnIpv6Address) {
  for (const char* master :
       {"--master [fd00::1]:29500", "--master fd00::1", "--master_addr fd00::1 --master_port 29500"}) {
    EXPECT_EQ(plan_of(std::string(master) + " --nnodes 2 p").cluster.master.text(), "[fd00::1]:29500") << master;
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
      {"--nnodes 2:4 p", "--nnodes 2:4 needs --master host:port, or --hostfile"},
      {"--nnodes 4:2 --master a:1 p", "MIN:MAX must rise"},
      {"--nnodes 0:2 --master a:1 p", "MIN:MAX must rise"},
      {"--nnodes 2: --master a:1 p", "must be a whole number, or MIN:MAX"},
      {"--nnodes 1:2:3 --master a:1 p", "must be a whole number, or MIN:MAX"},
      {"--nnodes 2:4 --ips a,b p", "takes --master, not --ips"},
      {"--nnodes 2:4 --master a:1,localhost:2 p", "has a loopback address"},
      {"--nnodes 2 --master a:1,b:1 p", "needs --nnodes MIN:MAX"},
      {"--nnodes 2 --master etcd://a:1 p", "--master etcd://a:1 names etcd"},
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

TEST(Cores, RanksThatShareThemAreToldSo) {
  EXPECT_THAT(plan_of("--nproc 8 p").notes, ElementsAre());
  EXPECT_THAT(plan_of("--nproc 9 p").notes, ElementsAre(HasSubstr("9 ranks share 8 core(s), so")));
}

TEST(Cores, ACgroupsQuotaLimitsRanksAndThreads) {
  Hardware pod = host_with(0);
  pod.limits.cores = 4.5;
  EXPECT_THAT(told(plan_on(pod, "p"), "OMP_NUM_THREADS"), ElementsAre("4"));
  EXPECT_THAT(told(plan_on(pod, "--nproc 2 p"), "OMP_NUM_THREADS"), ElementsAre("2", "2"));
  EXPECT_THAT(told(plan_on(pod, "--nproc auto p"), "OMP_NUM_THREADS"), ElementsAre("1", "1", "1", "1"));
  EXPECT_THAT(plan_on(pod, "--nproc 6 p").notes,
              ElementsAre(HasSubstr("6 ranks share 4 core(s) of the cgroup's quota")));
}

TEST(Cores, ThoseThatAnMpiLauncherHasBoundAreNotSharedOutAgain) {
  const Environment task = variables("OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_LOCAL_SIZE=2");
  Hardware hardware = host_with(0);
  EXPECT_EQ(plan_on(hardware, "p", task).ranks.at(0).share.cores, 4);
  hardware.is_bound_by_parent = true;
  EXPECT_EQ(plan_on(hardware, "p", task).ranks.at(0).share.cores, 8);
}

TEST(OuterJob, TheLauncherJoinsOneThatIsAnnounced) {
  for (const char* announcement : {
           "RANK=2 WORLD_SIZE=4 MASTER_ADDR=head MASTER_PORT=7",
           "PADDLE_TRAINER_ID=2 PADDLE_TRAINERS_NUM=4 PADDLE_MASTER=head:7",
           "PMI_RANK=2 PMI_SIZE=4 MASTER_ADDR=head MASTER_PORT=7",
           "PMI_RANK=2 PMI_SIZE=4 PADDLE_MASTER=head:7 SLURM_STEP_NUM_TASKS=1 SLURM_JOB_NODELIST=head",
           "PET_NODE_RANK=2 PET_NNODES=4 PET_MASTER_ADDR=head PET_MASTER_PORT=7 RANK=2 WORLD_SIZE=8",
           "JOB_COMPLETION_INDEX=2 PET_NNODES=4 PET_RDZV_ENDPOINT=head:7",
       }) {
    const Environment environment = without_foreign_step(variables(announcement), {});
    EXPECT_EQ(choose_route(options_of("p", environment), environment), Route::this_launcher) << announcement;
    const Plan plan = plan_of("--nproc 2 p", environment);
    EXPECT_EQ(plan.cluster.master.text(), "head:7") << announcement;
    EXPECT_THAT(preview(plan), AllOf(HasSubstr(" WORLD_SIZE=8\n"), HasSubstr(" RANK=5\n"))) << announcement;
  }
}

TEST(OuterJob, OrElseItRefusesToRunAlone) {
  const std::vector<std::array<std::string, 3>> cases{
      {"PMI_SIZE=4", "", "PMI_SIZE is 4"},
      {"SLURM_STEP_NUM_TASKS=1 PMI_RANK=2 PMI_SIZE=4", "", "PMI_SIZE is 4"},
      {"PMI_RANK=0 PMI_SIZE=4", "--nnodes 1 --master a --nproc 4", "PMI_SIZE is 4"},
      {"WORLD_SIZE=4", "--nproc 2", "WORLD_SIZE is 4"},
      {"RANK=0 WORLD_SIZE=4", "--nproc 4", "WORLD_SIZE is 4"},
      {"RANK=1 WORLD_SIZE=4 MASTER_ADDR=a", "--nnodes 1 --nproc 4", "RANK is 1"},
      {"RANK=0 WORLD_SIZE=2 MASTER_ADDR=a TORCHELASTIC_RUN_ID=x", "", "WORLD_SIZE is 2"},
      {"PET_NNODES=2", "", "--nnodes 2 needs --master"},
      {"PET_NNODES=2 PET_NODE_RANK=0", "--nnodes 1", "PET_NNODES is 2"},
      {"PET_NODE_RANK=1 PET_MASTER_ADDR=a", "", "PET_NODE_RANK is 1"},
      {"PET_NNODES=2 OMPI_COMM_WORLD_SIZE=1 OMPI_COMM_WORLD_RANK=0", "", "--nnodes is 2, but only 1"},
      {"SLURM_STEP_NUM_TASKS=4", "--nnodes 1 --master a", "SLURM_STEP_NUM_TASKS is 4"},
      {"PMIX_RANK=3", "", "PMIX_RANK is 3"},
  };
  for (const auto& [announcement, flags, cause] : cases) {
    EXPECT_THAT(refusal_of(flags + " p", variables(announcement)), HasSubstr(cause)) << announcement;
    EXPECT_EQ(plan_of("--standalone " + flags + " p", variables(announcement)).cluster.launchers, 1) << announcement;
  }
}

TEST(OuterJob, VariablesThatFitThePlanAreNoObstacle) {
  for (const char* announcement : {"WORLD_SIZE=4", "RANK=0 WORLD_SIZE=1", "JOB_COMPLETION_INDEX=3", "PADDLE_RANK=-1",
                                   "PET_NNODES=1 PET_NODE_RANK=0 RANK=0 WORLD_SIZE=4 MASTER_ADDR=a",
                                   "SLURM_JOB_NODELIST=a RANK=0 WORLD_SIZE=4 MASTER_ADDR=a"}) {
    EXPECT_THAT(preview(plan_of("--nproc 4 p", variables(announcement))), HasSubstr(" WORLD_SIZE=4\n")) << announcement;
  }
}

TEST(Words, QuotingAndSplittingUndoEachOther) {
  EXPECT_TRUE(rc::check([](const Words& words) { RC_ASSERT(split_words(shell_line(words)) == words); }));
}

TEST(Slurm, TheScriptAsksForWhatTheFlagsNeed) {
  EXPECT_THAT(batch_script(options_of("--submit slurm --nnodes 2 --gpus 0,1 --sbatch_args \"-t 5 --comment='a b'\" "
                                      "--setup 'module load cuda' --max_restart 1 bin/train '$x'"),
                           "/opt/paddle-launch"),
              AllOf(testing::StartsWith(
                        "#!/bin/bash\n#SBATCH --job-name=train\n#SBATCH --nodes=2\n#SBATCH --gpus-per-node=2\n"
                        "#SBATCH --ntasks-per-node=2\n#SBATCH --cpus-per-gpu=4\n#SBATCH -t 5 \"--comment=a b\"\n"),
                    testing::EndsWith("\nmodule load cuda\nexec /opt/paddle-launch --max_restart 1 bin/train '$x'\n")));
}

TEST(Slurm, CardsComeWithCpusUnlessTheUserAsksForThose) {
  const auto asks = [](const std::string& flags) {
    return batch_script(options_of("--submit slurm " + flags + " p"), "l").find("--cpus-per-gpu=4") !=
           std::string::npos;
  };
  for (const char* request : {"--gres=gpu:2", "--gres gpu:a100:2", "--gres=nvme:1,gpu", "-G 8", "--gpus-per-task=1"}) {
    EXPECT_TRUE(asks(std::string("--sbatch_args '") + request + "'")) << request;
  }
  for (const char* request : {"-c 8", "-c8", "--cpus-per-task=8", "--cpus-per-gpu 8", "--tres-per-task=cpu=8"}) {
    EXPECT_FALSE(asks(std::string("--gpus 0,1 --sbatch_args '") + request + "'")) << request;
  }
  EXPECT_FALSE(asks("--gpus cpu --sbatch_args '-p gpu'"));
}

const std::string two_nodes = "SLURM_JOB_NODELIST=n[1-2] SLURM_JOB_NUM_NODES=2 SLURMD_NODENAME=n1 ";

TEST(Slurm, TheStepGetsTheJobsCpusAndCards) {
  const std::vector<std::array<std::string, 3>> cases{
      {"SLURM_NTASKS=8 SLURM_CPUS_PER_TASK=6 SLURM_GPUS_PER_NODE=4", "",
       "--nodes=2 --ntasks=8 --cpus-per-task=6 --gpus-per-node=4 l --restore SLURM_JOB_NAME p"},
      {"SLURM_NTASKS=8 SLURM_GPUS_PER_TASK=a100:1", "",
       "--nodes=2 --ntasks=8 --gpus=a100:8 l --restore SLURM_JOB_NAME p"},
      {"SLURM_NTASKS=8 SLURM_CPUS_PER_TASK=6 SLURM_GPUS_PER_TASK=1", "--nproc gpu",
       "--nodes=2 --ntasks-per-node=1 --ntasks=2 --gpus=8 l --nproc_per_node gpu --restore SLURM_JOB_NAME p"},
      {"SLURM_NTASKS=8 SLURM_GPUS_PER_TASK=1", "--nnodes 1",
       "--ntasks=1 --gpus-per-node=4 l --restore SLURM_JOB_NAME p"},
      {"SLURM_NTASKS_PER_NODE=3", "", "--nodes=2 --ntasks=6 l --restore SLURM_JOB_NAME p"},
      {"SLURM_NTASKS=1", "", "--nodes=2 --ntasks-per-node=1 --ntasks=2 l --restore SLURM_JOB_NAME p"},
  };
  for (const auto& [job, flags, ending] : cases) {
    const SlurmStep step = plan_step(options_of(flags + " p"), variables(two_nodes + job), "l", "name");
    EXPECT_THAT(shell_line(step.command), testing::EndsWith(ending));
    EXPECT_FALSE(step.environment.contains("SLURM_GPUS_PER_TASK") || step.environment.contains("SLURM_CPUS_PER_TASK"));
  }
}

TEST(Slurm, OnlyATaskOfAStepLeavesTheRestOfTheAllocationToOthers) {
  const auto route = [](const std::string& step, const std::string& task, const std::string& flags = "") {
    return choose_route(options_of(flags + " p"), without_foreign_step(variables(two_nodes + step), split_words(task)));
  };
  const std::string one = "SLURM_STEP_NUM_TASKS=1 SLURM_STEP_TASKS_PER_NODE=1 SLURM_GTIDS=0 ";
  const std::string four = "SLURM_STEP_NUM_TASKS=4 SLURM_STEP_TASKS_PER_NODE=3,1 SLURM_NTASKS=4 SLURM_PTY_PORT=9 ";
  EXPECT_EQ(route(one + "SLURM_NTASKS=1 SLURM_NNODES=1", "l p"), Route::this_launcher);
  EXPECT_EQ(route(one + "SLURM_NTASKS=8 SLURM_NNODES=2", "l p"), Route::srun);
  EXPECT_EQ(route(one + "SLURM_NTASKS=1 SLURM_NNODES=2", "l p"), Route::srun);
  EXPECT_EQ(route(four + "SLURM_GTIDS=0,1,2", "bash wrapper.sh"), Route::this_launcher);
  EXPECT_EQ(route(four + "SLURM_GTIDS=0,1,2", "/bin/bash -l"), Route::srun);
  EXPECT_EQ(route(four, "bash /var/spool/slurmd/job00002/slurm_script"), Route::srun);
  EXPECT_EQ(route(four + "SLURM_GTIDS=0", "l p"), Route::srun);
  EXPECT_EQ(route("", "", "--master n1:7"), Route::srun);
}

TEST(Slurm, AScriptOnOneNodeStartsARankForEachTask) {
  for (const char* line : {"p", "--devices cpu p"}) {
    EXPECT_EQ(plan_of(line, variables("SLURM_NTASKS=4 SLURM_JOB_NUM_NODES=1")).ranks.size(), 4) << line;
  }
}

}  // namespace
}  // namespace paddle_dp::launcher
