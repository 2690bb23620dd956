#include "tests/jobs/slurm.h"

#include <dlfcn.h>

#include <csignal>

#include <fmt/core.h>

namespace paddle_dp::test {
namespace {

TEST_F(Slurm, TheBatchScriptKeepsArgumentsOptionsAndSetUpLines) {
  const Words rank = shell("echo \"$SLURM_JOB_NAME, $LOADED\"; $0 && exec \"$@\"") + joining_rank();
  EXPECT_THAT(submit(R"(--nnodes 2 --nproc_per_node 2 --sbatch_args "-J 'a \"b\" #c'" --setup 'export LOADED=yes')",
                     rank + argument_recorder("arguments")),
              Ended(0, AllOf(HasSubstr("[rank 3] a \"b\" #c, yes\n"),
                             HasSubstr("rank 3 of 4, local 1 of 2, binds 10.77.0.2,"))));
  EXPECT_EQ(read_file(folder() / "arguments.3"), recorded_arguments());
}

TEST_F(Slurm, AnAllocationNeedsNoFlags) {
  const Words launch = launch_command("", joining_rank());
  EXPECT_THAT(run_in_cluster(Words{"salloc", "-N2", "-n3"} + launch), Ended(0, HasSubstr("met 0,1,2\n")));
  EXPECT_THAT(run_in_cluster(Words{"salloc", "-N2"} + launch_command("--nproc 3", joining_rank())),
              Ended(0, HasSubstr("rank 5 of 6, local 2 of 3")));
  EXPECT_THAT(run_in_cluster(Words{"srun", "-N2"} + launch_command("", shell("exit $((RANK * 6))"))),
              Ended(6, HasSubstr("on h2) exited with status 6")));
  EXPECT_THAT(run_in_cluster(Words{"srun", "-N2", "-n4"} + joining_rank()),
              Ended(0, HasSubstr("round 1: rank 3 of 4, local 1 of 2, binds 10.77.0.2,")));
  EXPECT_THAT(run_in_cluster(Words{"srun", "-N1", "-n2"} + joining_rank()),
              Ended(0, HasSubstr("round 1: rank 1 of 2, local 1 of 2, binds 127.0.0.1,")));
}

TEST_F(Slurm, RanksOfABatchJobDoNotTakeItsFileForATerminal) {
  EXPECT_THAT(submit("--nnodes 2", shell("[ -t 1 ] || echo plain")), Ended(0, HasSubstr("[rank 1] plain\n")));
}

// Types `line` into the shell of `srun OPTIONS --pty bash`.
Words typed_into_pty_shell(const std::string& options, const std::string& line) {
  return shell(R"(printf '%s; exit\n' "$1" | script -qec "srun $0 --pty bash --norc" /dev/null)") +
         Words{options, line};
}

TEST_F(Slurm, TheShellOfSrunUsesItsWholeAllocation) {
  const std::string launch = launcher::shell_line(launch_command("", joining_rank()));
  EXPECT_THAT(run_in_cluster(typed_into_pty_shell("-N2 -n4", launch)), Ended(0, HasSubstr("met 0,1,2,3")));
  EXPECT_THAT(run_in_cluster(typed_into_pty_shell("-N1 -n2", launch)), Ended(0, HasSubstr("met 0,1")));
  EXPECT_THAT(run_in_cluster(typed_into_pty_shell("-N2 -n4", "srun --overlap -n3 " + launch)),
              Ended(0, HasSubstr("rank 2 of 3")));
}

TEST_F(Slurm, AJobThatIsSubmittedFromThatShellHasAllItsRanks) {
  const auto launch = [](const std::string& flags) {
    return launcher::shell_line(launch_command(flags, joining_rank()));
  };
  const std::string own_script = "sbatch -o job.out -N2 --ntasks-per-node=2 --wrap ";
  for (const std::string& line :
       {launch("--submit slurm --sbatch_args '-o job.out' --nnodes 2 --nproc_per_node 2"),
        own_script + launcher::shell_quote(launch("")), own_script + launcher::shell_quote("exec " + launch(""))}) {
    ASSERT_THAT(run_in_cluster(typed_into_pty_shell("-n1", line)), Ended(0, HasSubstr("Submitted batch job")));
    EXPECT_THAT(await_jobs(), Ended(0, HasSubstr("met 0,1,2,3\n"))) << line;
  }
}

// A rank that needs two seconds to save after SIGTERM.
Words slowly_saving_rank() {
  return shell(R"(trap 'trap "" TERM; echo stopping; sleep 2; echo saved $RANK; exit 143' TERM
                  echo ready $RANK; while :; do sleep 0.1; done)");
}

struct Preemption {
  const char* name;
  const char* tracking;
  const char* flags;
  /// Options of scancel: it is called twice, as Slurm signals a job at the start and the end of a grace time.
  const char* signalling;
  /// If set, the user submits a script with these options, which calls the launcher without `exec`.
  const char* own_script = nullptr;
};

class PreemptedJob : public Slurm, public testing::WithParamInterface<Preemption> {
 protected:
  std::string node_settings() const override {
    return fmt::format("ProctrackType=proctrack/{}\nNodeName=h[1-2] NodeAddr=10.77.0.[1-2] CPUs=2",
                       GetParam().tracking);
  }

  bool prints(const std::string& text) const {
    return eventually([&] { return read_file(folder() / "job.out").find(text) != std::string::npos; }, Seconds(90));
  }
};

TEST_P(PreemptedJob, KeepsItsSave) {
  const std::string flags = std::string("--submit slurm --sbatch_args '-o job.out' ") + GetParam().flags;
  Words submission = launch_command(flags, slowly_saving_rank());
  if (GetParam().own_script != nullptr) {
    const std::string line = launcher::shell_line(launch_command(GetParam().flags, slowly_saving_rank()));
    submission = {"sbatch", "-o", "job.out", GetParam().own_script, "--wrap", line + "; echo done"};
  }
  ASSERT_THAT(run_in_cluster(submission), Ended(0, testing::_));
  ASSERT_TRUE(prints("ready 0") && prints("ready 1"));
  const Words signal = Words{"scancel"} + launcher::split_words(GetParam().signalling) + Words{"1"};
  run_in_cluster(signal);
  ASSERT_TRUE(prints("stopping")) << read_file(folder() / "job.out");
  run_in_cluster(signal);
  EXPECT_THAT(await_jobs().output, AllOf(HasSubstr("saved 0"), HasSubstr("saved 1")));
}

INSTANTIATE_TEST_SUITE_P(
    By, PreemptedJob,
    testing::Values(Preemption{"Cancelling", "linuxproc", "--nnodes 2", ""},
                    Preemption{"SigtermToAllProcesses", "linuxproc", "--nnodes 2", "--full --signal=TERM"},
                    Preemption{"SigtermToTheScript", "pgid", "--nnodes 2", "--batch --signal=TERM"},
                    Preemption{"SigtermDespiteRequeuing", "linuxproc", "--nnodes 2 --requeue_before 60",
                               "--full --signal=TERM"},
                    Preemption{"SigtermOnOneNode", "pgid", "--nproc 2 --requeue_before 60", "--batch --signal=TERM"},
                    Preemption{"CancellingAnOwnScriptOnOneNode", "pgid", "", "", "-n2"},
                    Preemption{"SigtermToAnOwnScriptOnOneNode", "linuxproc", "", "--batch --signal=TERM", "-n2"},
                    Preemption{"CancellingAnOwnScriptOnTwoNodes", "pgid", "", "", "-N2"}),
    [](const auto& test) { return test.param.name; });

TEST_F(Slurm, ALauncherInAnAllocationPassesSignalsOnToItsOwnStepAlone) {
  const Environment job{{"SLURM_CONF", folder() / "slurm.conf"},
                        {"SLURM_JOB_ID", "1"},
                        {"SLURM_JOB_NODELIST", "h[1-2]"},
                        {"SLURM_JOB_NUM_NODES", "2"},
                        {"SLURM_OVERLAP", "1"}};
  ASSERT_THAT(run_in_cluster({"salloc", "-N2", "--no-shell"}), Ended(0, testing::_));
  std::vector<Process*> launchers(3);
  for (Process*& launcher : launchers) {
    launcher = &start_on(1, launch_command("--log_dir ''", slowly_saving_rank()), job);
    for (const char* line : {"ready 0", "ready 1"}) launcher->wait_for_output(line);
  }
  kill(launchers[0]->pid(), SIGTERM);
  EXPECT_THAT(launchers[0]->wait(), Ended(143, AllOf(HasSubstr("saved 0"), HasSubstr("saved 1"))));
  kill(launchers[1]->pid(), SIGINT);
  EXPECT_THAT(launchers[1]->wait(), Ended(130, AllOf(HasSubstr("stopped by SIGINT"), Not(HasSubstr("stopping")))));
  kill(launchers[2]->pid(), SIGKILL);
  EXPECT_TRUE(eventually([&] {
    return run_in_cluster({"squeue", "--steps", "-ho", "%j"}).output.find("paddle-launch") == std::string::npos;
  }));
}

// Each node has eight CPUs and two cards, of which Slurm needs only a device file.
class SlurmWithCards : public Slurm {
 protected:
  std::string node_settings() const override {
    folder().write("gres.conf", "Name=gpu File=/dev/null\nName=gpu File=/dev/zero\n");
    return "ProctrackType=proctrack/linuxproc\nGresTypes=gpu\nNodeName=h[1-2] NodeAddr=10.77.0.[1-2] CPUs=8 Gres=gpu:2";
  }

  void SetUp() override {
    if (dlopen("libcuda.so.1", RTLD_LAZY) != nullptr) GTEST_SKIP() << "a real driver would not know the made-up cards";
    Slurm::SetUp();
  }
};

TEST_F(SlurmWithCards, EveryRankHasItsCardAndCpusAndSeesItsPeersCards) {
  const Words rank = shell(
      "echo $RANK/$WORLD_SIZE has $FLAGS_selected_gpus of $CUDA_VISIBLE_DEVICES, "
      "$SLURM_CPUS_ON_NODE CPUs, -c ${SLURM_CPUS_PER_TASK:-1}");
  const std::string per_task = "--sbatch_args '-N2 --ntasks-per-node=2 --gpus-per-task=1 -c 3'";
  const std::vector<std::pair<std::string, std::string>> cases{
      {"--nnodes 2 --gpus 0,1", "8 CPUs"},
      {"--nnodes 2 --sbatch_args '--gres=gpu:2'", "8 CPUs"},
      {"--nnodes 2 --gpus 0,1 --sbatch_args '-c 3 --gpu-bind=single:1'", "6 CPUs, -c 3"},
      {per_task, "6 CPUs, -c 3"},
      {per_task + " --nproc gpu", "6 CPUs"},
  };
  for (const auto& [flags, cpus] : cases) {
    EXPECT_THAT(submit(flags, rank),
                Ended(0, AllOf(HasSubstr("0/4 has 0 of 0,1, " + cpus), HasSubstr("3/4 has 1 of 0,1, " + cpus))))
        << flags;
  }
}

TEST_F(SlurmWithCards, AScriptOnOneNodeMayRunALauncherOnEachCardAtOnce) {
  // Each rank ends only when the other has begun.
  const Words rank = shell(
      "echo $SLURM_JOB_NAME $WORLD_SIZE on $CUDA_VISIBLE_DEVICES; touch up$CUDA_VISIBLE_DEVICES; "
      "until [ -e up0 ] && [ -e up1 ]; do sleep 0.1; done");
  const std::string script = fmt::format("for card in 0 1; do CUDA_VISIBLE_DEVICES=$card {} & done; wait",
                                         launcher::shell_line(launch_command("", rank)));
  run_in_cluster({"sbatch", "-o", "job.out", "-J", "sweep", "--gres=gpu:2", "--wrap", script});
  EXPECT_THAT(await_jobs(), Ended(0, AllOf(HasSubstr("sweep 1 on 0\n"), HasSubstr("sweep 1 on 1\n"))));
}

}  // namespace
}  // namespace paddle_dp::test
