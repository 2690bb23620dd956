#include "tests/jobs/slurm.h"

#include <fmt/core.h>

namespace paddle_dp::test {

void Slurm::SetUp() {
  TwoHosts::SetUp();
  if (IsSkipped() || HasFatalFailure()) return;
  if (run(shell("command -v slurmctld && command -v slurmd && command -v munged")).status != 0) {
    GTEST_SKIP() << "slurm-wlm and munge are not installed";
  }
  const Environment configured{
      {"SLURM_CONF", folder().write("slurm.conf", fmt::format(R"(ClusterName=test
SlurmctldHost=h1(10.77.0.1)
AuthInfo=socket={0}/munge
StateSaveLocation={0}
SlurmdSpoolDir={0}/spool-%n
TmpFS={0}/spool-%n
SlurmctldPidFile={0}/slurmctld.pid
SlurmdPidFile={0}/slurmd-%n.pid
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0
MailProg=/bin/true
{1}
PartitionName=all Nodes=ALL Default=YES
)",
                                                              folder().path().string(), node_settings()))}};
  start_on(1, shell("mkdir spool-h1 spool-h2; mungekey -c -k key && exec munged -Ff --key-file=key --socket=$PWD/munge "
                    "--pid-file=munge.pid --seed-file=seed"));
  ASSERT_TRUE(eventually([&] { return std::filesystem::exists(folder() / "munge"); }));
  const Process& controller = start_on(1, {"slurmctld", "-D"}, configured);
  controller.wait_for_output("Running as primary controller");
  for (const int host : {1, 2}) start_on(host, {"slurmd", "-D"}, configured);
  ASSERT_TRUE(eventually([&] {
    return run_in_cluster({"sinfo", "-ho", "%D %t"}).output == "2 idle\n";
  })) << controller.output();
}

std::string Slurm::node_settings() const {
  return "ProctrackType=proctrack/linuxproc\nNodeName=h[1-2] NodeAddr=10.77.0.[1-2] CPUs=2";
}

Outcome Slurm::run_in_cluster(const Words& command) {
  return run_on(1, command, {{"SLURM_CONF", folder() / "slurm.conf"}});
}

Outcome Slurm::submit(const std::string& flags, const Words& program) {
  Outcome submission = run_in_cluster(launch_command("--submit slurm --sbatch_args '-o job.out' " + flags, program));
  return submission.status != 0 ? submission : await_jobs();
}

Outcome Slurm::await_jobs() {
  EXPECT_TRUE(eventually([&] { return run_in_cluster({"squeue", "-h"}).output.empty(); }, Seconds(120)));
  const Outcome status = run_in_cluster({"squeue", "-h", "-t", "all", "-S", "-i", "-O", "exit_code"});
  return {std::stoi(status.output), read_file(folder() / "job.out")};
}

}  // namespace paddle_dp::test
