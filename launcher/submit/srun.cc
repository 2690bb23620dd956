#include "launcher/submit/srun.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include <fmt/format.h>

#include "collectives/rendezvous/names.h"
#include "launcher/plan/plan.h"
#include "launcher/plan/slurm_job.h"
#include "launcher/submit/step_guard.h"
#include "launcher/supervisor/program.h"

namespace paddle_dp::launcher {
namespace {

// The nodes and tasks of the job, or of a step in it.
struct Extent {
  int nodes = 0;
  /// 0 for a job that did not say.
  int tasks = 0;
};

// Slurm's versions differ in which of the job's requests srun inherits. Those for one task would starve a launcher
// that stands for all tasks of its node, and those that bind cards would hide the other ranks' cards from NCCL.
const Words requests_for_each_task{"SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK",  "SLURM_CPUS_PER_GPU",
                                   "SLURM_GPUS_PER_TASK", "SLURM_TRES_PER_TASK", "SLURM_GPU_BIND",
                                   "SLURM_TRES_BIND",     "SLURM_NTASKS_PER_GPU"};

// "a100:2,v100:1" times 4 is "a100:8,v100:4".
std::string multiply_cards(const std::string& request, int factor) {
  Words products;
  for (const std::string& entry : split_list(request)) {
    const size_t number = entry.rfind(':') + 1;
    products.push_back(entry.substr(0, number) +
                       std::to_string(parse_count(entry.substr(number), "SLURM_GPUS_PER_TASK") * factor));
  }
  return fmt::to_string(fmt::join(products, ","));
}

// The step gets all the cards that the job has on its nodes, and every task sees those of its node. Cards that were
// asked for with --gres reach a step by themselves. --gpu-bind=none is no help: Slurm 22.05 then hides all cards.
Words card_options(const Environment& environment, Extent job, Extent step) {
  const std::string per_node = variable(environment, "SLURM_GPUS_PER_NODE");
  const std::string per_task = variable(environment, "SLURM_GPUS_PER_TASK");
  std::string total = variable(environment, "SLURM_GPUS");
  if (total.empty() && job.tasks > 0) total = multiply_cards(per_task, job.tasks);
  Words options;
  if (!per_node.empty()) {
    options.push_back("--gpus-per-node=" + per_node);
  } else if (!total.empty() && step.nodes == job.nodes) {
    options.push_back("--gpus=" + total);
  } else if (!per_task.empty() && job.nodes > 0) {
    options.push_back("--gpus-per-node=" + multiply_cards(per_task, std::max(job.tasks / job.nodes, 1)));
  }
  return options;
}

// What every step of a launcher starts from. The launchers end the job together, each with its status.
SlurmStep begin_step(const Environment& environment, const std::string& name) {
  SlurmStep step{
      {"srun", "--mpi=none", "--kill-on-bad-exit=0", "--export=ALL", "--disable-status", "--job-name=" + name},
      environment};
  for (const std::string& request : requests_for_each_task) step.environment.erase(request);
  return step;
}

// Adds the launcher that the tasks run. It undoes what srun does to the variables `kept`, and to the job's name.
void add_task(SlurmStep& step, const std::string& launcher, const Options& options, const Words& own_flags,
              const Environment& environment, Words kept = {}) {
  kept.emplace_back("SLURM_JOB_NAME");
  Words restored;
  for (const std::string& name : kept) {
    append(restored, {"--restore", environment.contains(name) ? name + "=" + variable(environment, name) : name});
  }
  const Words arguments = restate(options, own_flags, restored);
  step.command.push_back(launcher);
  append(step.command, std::ranges::count(arguments, ":") > 0 ? shield(arguments) : arguments);
}

// One task, which has all that the batch script has and finds the script's variables. So it plans the same ranks.
SlurmStep plan_stand_in(const Options& options, const Environment& environment, const std::string& launcher,
                        const std::string& name) {
  SlurmStep step = begin_step(environment, name);
  step.environment["SLURM_OVERLAP"] = "1";  // The script may run several launchers at once.
  append(step.command, {"--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--cpu-bind=none"});
  append(step.command, card_options(environment, {1, slurm_job_tasks(environment)}, {1, 1}));
  add_task(
      step, launcher, options, {}, environment,
      {"SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_CPUS_PER_TASK", "CUDA_VISIBLE_DEVICES"});
  return step;
}

int run_step(SlurmStep step, const std::string& name, const Options& options, Signals& signals) {
  // With this, the tasks write to a terminal and redraw their progress, which would litter a batch job's output file.
  if (isatty(STDOUT_FILENO) != 0) step.command.insert(step.command.begin() + 1, "--unbuffered");
  const std::string srun = find_program("srun", step.environment);
  return guard_step({.path = srun, .command = std::move(step.command), .environment = std::move(step.environment)},
                    name, Seconds(options.grace_period.value_or(30)), signals);
}

std::string random_step_name() { return "paddle-launch-" + rendezvous::random_token().substr(0, 8); }

}  // namespace

SlurmStep plan_step(const Options& options, const Environment& environment, const std::string& launcher,
                    const std::string& name) {
  SlurmStep call = begin_step(environment, name);
  Words& command = call.command;
  Words own_flags{"--dry_run", "--nnodes"};
  const Words nodes = rendezvous::expand_host_list(variable(environment, "SLURM_JOB_NODELIST"));
  const Extent job{static_cast<int>(nodes.size()), slurm_job_tasks(environment)};
  Extent step{requested_nodes(options).value_or(job.nodes), job.tasks};
  command.push_back(fmt::format("--nodes={}", step.nodes));

  const std::optional<int> ranks = requested_ranks(options);
  if (ranks && step.nodes == job.nodes && job.tasks == *ranks * job.nodes) {
    // The allocation has a task for each rank, perhaps with cores of its own.
    command.push_back(fmt::format("--ntasks-per-node={}", *ranks));
    own_flags.emplace_back("--nproc_per_node");
    for (const char* flag_variable : {"PADDLE_NPROC_PER_NODE", "PET_NPROC_PER_NODE"})
      call.environment.erase(flag_variable);
  } else if (!options.nproc_per_node.empty() || step.nodes != job.nodes || job.tasks < job.nodes) {
    step.tasks = step.nodes;
    command.emplace_back("--ntasks-per-node=1");
  }
  command.push_back(fmt::format("--ntasks={}", step.tasks));

  // A step that names no number of CPUs has all that the job has on its nodes, and the launchers share them out.
  std::string cpus = variable(environment, "SRUN_CPUS_PER_TASK");
  if (cpus.empty()) cpus = variable(environment, "SLURM_CPUS_PER_TASK");
  if (!cpus.empty() && step.tasks == job.tasks) command.push_back("--cpus-per-task=" + cpus);
  append(command, card_options(environment, job, step));
  add_task(call, launcher, options, own_flags, environment);
  return call;
}

int run_through_srun(const Options& options, const Environment& environment, Signals& signals) {
  const std::string name = random_step_name();
  SlurmStep step = plan_step(options, environment, launcher_path(), name);
  if (options.dry_run) {
    std::cout << shell_line(step.command) << '\n';
    return 0;
  }
  step.environment["PADDLE_DP_JOB_TOKEN"] = rendezvous::random_token();
  return run_step(std::move(step), name, options, signals);
}

bool needs_own_step(const Options& options, const Environment& environment, const Words& task_command) {
  if (!runs_batch_script(task_command) || count_variable(environment, "SLURM_JOB_NUM_NODES") != 1) return false;
  if (options.standalone || options.dry_run) return false;
  // A step would lose the link to an MPI launcher, the binding of taskset, and the pipe of a shell's <(...).
  const bool reads_pipe = std::ranges::any_of(
      options.program, [](const std::string& word) { return word.find("/dev/fd/") != std::string::npos; });
  if (environment.contains("OMPI_COMM_WORLD_SIZE") || environment.contains("PMI_SIZE") || is_bound_by_parent() ||
      reads_pipe) {
    return false;
  }
  // A container may lack Slurm's commands.
  return std::ranges::any_of(split_list(variable(environment, "PATH"), ":"),
                             [](const std::string& folder) { return access((folder + "/srun").c_str(), X_OK) == 0; });
}

int run_in_own_step(const Options& options, const Environment& environment, Signals& signals) {
  const std::string name = random_step_name();
  return run_step(plan_stand_in(options, environment, launcher_path(), name), name, options, signals);
}

}  // namespace paddle_dp::launcher
