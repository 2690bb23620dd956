#include "launcher/plan/slurm_job.h"

#include <algorithm>
#include <fstream>

namespace paddle_dp::launcher {
namespace {

constexpr std::string_view step_of_salloc_shell = "4294967290";

void erase_by_prefix(Environment& environment, const Words& prefixes) {
  std::erase_if(environment, [&](const auto& entry) {
    return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return entry.first.starts_with(prefix); });
  });
}

// Steps that are started from the shell inherit SLURM_PTY_PORT, so the task must also be a program without operands.
bool is_pty_shell(const Environment& environment, const Words& task) {
  return environment.contains("SLURM_PTY_PORT") && !task.empty() &&
         std::all_of(task.begin() + 1, task.end(), [](const std::string& word) { return word.starts_with('-'); });
}

// A script that has replaced itself with `exec` no longer shows in the task's command line. It is then known by the
// variables that Slurm does set for it, which contradict the step's.
bool is_batch_script(const Environment& environment, const Words& task) {
  if (runs_batch_script(task)) return true;
  if (!environment.contains("SLURM_JOB_NODELIST")) return false;
  if (count_variable(environment, "SLURM_STEP_NUM_TASKS") == 1) {
    return count_variable(environment, "SLURM_NTASKS") != 1 || count_variable(environment, "SLURM_NNODES") > 1;
  }
  const bool is_alone_on_first_node = variable(environment, "SLURM_GTIDS") == "0";
  return is_alone_on_first_node && slurm_tasks_on(0, variable(environment, "SLURM_STEP_TASKS_PER_NODE")) > 1;
}

}  // namespace

bool in_slurm_step(const Environment& environment) {
  return count_variable(environment, "SLURM_STEP_NUM_TASKS").has_value();
}

// Inside Slurm, MPICH's mpiexec starts its helpers as a step of one task a node, whose variables its processes inherit.
// srun --mpi=pmi2 sets PMI_SIZE too, to the size of its step.
bool is_under_mpiexec(const Environment& environment) {
  const int size = count_variable(environment, "PMI_SIZE").value_or(0);
  const int tasks = count_variable(environment, "SLURM_STEP_NUM_TASKS").value_or(0);
  return size > 1 && (size > tasks || environment.contains("MPI_LOCALNRANKS"));
}

int slurm_job_tasks(const Environment& environment) {
  if (const std::optional<int> tasks = count_variable(environment, "SLURM_NTASKS")) return *tasks;
  const std::string on_each_node = variable(environment, "SLURM_NTASKS_PER_NODE");
  if (on_each_node.empty()) return 0;
  return slurm_tasks_on(0, on_each_node) * count_variable(environment, "SLURM_JOB_NUM_NODES").value_or(1);
}

int slurm_tasks_on(int node, std::string_view list) {
  for (const std::string& run : split_list(list)) {
    const Words numbers = split_list(run, "(x)");
    node -= numbers.size() > 1 ? parse_count(numbers[1], "a count of Slurm's nodes") : 1;
    if (node < 0) return parse_count(numbers.at(0), "a count of Slurm's tasks");
  }
  return 1;
}

Words slurm_task_command(const Environment& environment) {
  const std::optional<int> task = count_variable(environment, "SLURM_TASK_PID");
  if (!task) return {};
  std::ifstream file("/proc/" + std::to_string(*task) + "/cmdline");
  Words command;
  for (std::string word; std::getline(file, word, '\0');) command.push_back(word);
  return command;
}

bool runs_batch_script(const Words& task_command) {
  return std::ranges::any_of(task_command, [](const std::string& word) { return word.ends_with("/slurm_script"); });
}

Environment without_foreign_step(Environment environment, const Words& task_command) {
  if (!in_slurm_step(environment)) return environment;
  const bool in_shell = is_pty_shell(environment, task_command);
  if (!in_shell && !is_batch_script(environment, task_command) &&
      variable(environment, "SLURM_STEP_ID") != step_of_salloc_shell) {
    return environment;
  }
  if (in_shell) {
    // The shell's step holds the allocation's CPUs, and a new step would wait for them for ever.
    environment["SLURM_OVERLAP"] = "1";
    // The shell may be confined to one task's cores and cards, so it counts as being outside the job's nodes.
    if (count_variable(environment, "SLURM_STEP_NUM_TASKS") > 1) environment.erase("SLURMD_NODENAME");
  }
  // Where PMI is Slurm's default, the step has set its variables too. Those of a later mpiexec or mpirun stay.
  const bool is_under_mpi = is_under_mpiexec(environment) || environment.contains("OMPI_COMM_WORLD_SIZE");
  if (!is_under_mpi) erase_by_prefix(environment, {"PMI_", "PMIX_"});
  erase_by_prefix(environment, {"SLURM_STEP_ID", "SLURM_STEPID", "SLURM_STEP_N", "SLURM_STEP_TASKS_PER_NODE",
                                "SLURM_PTY_", "SLURM_CPU_BIND"});
  return environment;
}

Environment without_slurm_job(Environment environment) {
  if (!environment.contains("SLURM_JOB_ID")) return environment;
  erase_by_prefix(environment, {"SLURM_JOB",
                                "SLURM_STEP",
                                "SLURM_PTY_",
                                "SLURM_ARRAY_",
                                "SLURM_HET_",
                                "SLURM_RESTART_",
                                "SLURM_NTASKS",
                                "SLURM_NPROCS",
                                "SLURM_NNODES",
                                "SLURM_TASK",
                                "SLURM_DISTRIBUTION",
                                "SLURM_CPU",
                                "SRUN_CPUS_",
                                "SLURM_THREADS_",
                                "SLURM_MEM_",
                                "SLURM_GPU",
                                "SLURM_TRES_",
                                "SLURM_OVERLAP",
                                "SLURM_EXACT",
                                "CUDA_VISIBLE_DEVICES",
                                "PMI_",
                                "PMIX_",
                                "PADDLE_DP_FIRST_STEP_FILE"});
  return environment;
}

}  // namespace paddle_dp::launcher
