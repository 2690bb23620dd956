#pragma once

#include "tests/jobs/two_hosts.h"

namespace paddle_dp::test {

/// A real Slurm cluster whose nodes are the two hosts, with two CPUs each. Tests are skipped where it is not installed.
class Slurm : public TwoHosts {
 protected:
  void SetUp() override;

  /// The lines of slurm.conf that describe the nodes, and how their processes are tracked.
  virtual std::string node_settings() const;

  /// Runs a command on h1 that may call sbatch or srun.
  Outcome run_in_cluster(const Words& command);

  /// Submits the test's one job through paddle-launch, and waits. The outcome has its wait status and its output.
  Outcome submit(const std::string& flags, const Words& program);

  /// Waits until no job is left. The outcome has the last one's wait status, and the text of job.out.
  Outcome await_jobs();
};

}  // namespace paddle_dp::test
