#include "launcher/submit/slurm.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "launcher/plan/plan.h"
#include "launcher/submit/setup.h"
#include "launcher/supervisor/console.h"
#include "launcher/supervisor/log_files.h"
#include "launcher/supervisor/program.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

[[noreturn]] void replace_process(const Words& command, const Environment& environment) {
  const std::string path = find_program(command.front(), environment);
  execve(path.c_str(), c_strings(command).data(), c_strings(assignments(environment)).data());
  fail_with_errno("cannot execute {}", path);
}

// sbatch splits a directive at blanks, and knows double quotes and backslashes.
std::string sbatch_directive(const Words& words) {
  std::string line = "#SBATCH";
  for (const std::string& word : words) {
    require(word.find_first_of("\r\n") == std::string::npos, "an option for sbatch cannot hold a line break");
    std::string escaped;
    for (const char c : word) escaped += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    line += shell_quote(word) == word ? " " + word : fmt::format(" \"{}\"", escaped);
  }
  return line + '\n';
}

// Runs `command`. On SIGUSR1 it stops the ranks, which then save, and has Slurm queue the job again. srun would answer
// SIGTERM by killing its tasks, so they get theirs from Slurm.
std::string requeuing(const std::string& command) {
  return command + R"script( &
launcher=$!
out_of_time=
stop_ranks() {
  out_of_time=yes
  if [ "$(<"/proc/$launcher/comm")" = srun ]; then scancel --signal=TERM "$SLURM_JOB_ID"; else kill -TERM $launcher; fi
}
trap stop_ranks USR1
trap : TERM
while kill -0 $launcher 2>/dev/null; do wait $launcher; done
wait $launcher
status=$?
if [ -n "$out_of_time" ] && [ $status = 143 ]; then scontrol requeue "$SLURM_JOB_ID"; fi
exit $status
)script";
}

}  // namespace

std::string batch_script(const Options& options, const std::string& launcher) {
  std::string script = "#!/bin/bash\n";
  const bool named = options.job_id != Options().job_id;
  const std::string program = std::filesystem::path(options.program.front()).filename();
  script += sbatch_directive({"--job-name=" + (named ? options.job_id : program)});
  if (const std::optional<int> nodes = requested_nodes(options)) {
    script += sbatch_directive({fmt::format("--nodes={}", *nodes)});
  }
  // Slurm chooses the cards, so only their number can be asked for.
  const Words cards = options.gpus == "cpu" || options.gpus == "all" ? Words{} : split_list(options.gpus);
  if (!cards.empty()) script += sbatch_directive({fmt::format("--gpus-per-node={}", cards.size())});
  if (const int ranks = requested_ranks(options).value_or(static_cast<int>(cards.size())); ranks > 0) {
    if (options.nnodes.empty()) script += sbatch_directive({"--nodes=1"});
    script += sbatch_directive({fmt::format("--ntasks-per-node={}", ranks)});
  }
  if (options.requeue_before > 0) {
    script += sbatch_directive(
        {"--requeue", "--open-mode=append", fmt::format("--signal=B:USR1@{}", options.requeue_before)});
  }
  // Later directives win.
  for (const std::string& line : options.sbatch_args) script += sbatch_directive(split_words(line));

  script += setup_script(options.setup);
  Words own_flags{"--submit", "--sbatch_args", "--setup", "--requeue_before", "--dry_run", "--nnodes"};
  if (!cards.empty()) own_flags.emplace_back("--gpus");
  Words command{launcher};
  if (options.requeue_before > 0 && !options.grace_period)
    append(command, {"--grace_period", std::to_string(options.requeue_before)});
  append(command, restate(options, own_flags));
  return script + (options.requeue_before > 0 ? requeuing(shell_line(command)) : "exec " + shell_line(command) + '\n');
}

void submit_to_slurm(const Options& options, const Environment& environment) {
  const std::string script = batch_script(options, launcher_path());
  if (options.dry_run) {
    std::cout << script;
    return;
  }
  find_program("sbatch", environment);
  const std::filesystem::path path =
      std::filesystem::path(options.log_dir) / fmt::format("job-{}.sbatch", rendezvous::random_token().substr(0, 8));
  create_log_folder(options.log_dir);
  if (!write_all(open_log(path, true).get(), script)) fail_with_errno<FileError>("{}: cannot write", path.string());
  say("submitting " + path.string());
  replace_process({"sbatch", path}, environment);
}

void run_through_srun(const Options& options, const Environment& environment) {
  // The launchers end the job together, each with its status.
  Words command{"srun", "--mpi=none", "--kill-on-bad-exit=0", "--export=ALL", "--unbuffered"};
  const int allocated = count_variable(environment, "SLURM_JOB_NUM_NODES").value_or(0);
  const int nodes = requested_nodes(options).value_or(allocated);
  if (nodes > 0) command.push_back(fmt::format("--nodes={}", nodes));
  Words own_flags{"--dry_run", "--nnodes"};
  const int tasks = count_variable(environment, "SLURM_NTASKS").value_or(0);
  const std::optional<int> ranks = requested_ranks(options);
  if (ranks && nodes == allocated && tasks == *ranks * nodes) {
    // The allocation has a task for each rank, perhaps with cores and cards of its own.
    command.push_back(fmt::format("--ntasks-per-node={}", *ranks));
    own_flags.emplace_back("--nproc_per_node");
  } else if (nodes > 0 && (!options.nproc_per_node.empty() || nodes != allocated)) {
    append(command, {fmt::format("--ntasks={}", nodes), "--ntasks-per-node=1"});
  }
  command.push_back(launcher_path());
  const Words arguments = restate(options, own_flags);
  append(command, std::ranges::count(arguments, ":") > 0 ? shield(arguments) : arguments);
  if (options.dry_run) {
    std::cout << shell_line(command) << '\n';
    return;
  }
  Environment inherited = environment;
  inherited["PADDLE_DP_JOB_TOKEN"] = rendezvous::random_token();
  for (const char* name : {"PADDLE_NPROC_PER_NODE", "PET_NPROC_PER_NODE"}) {
    if (own_flags.back() == "--nproc_per_node") inherited.erase(name);
  }
  replace_process(command, inherited);
}

}  // namespace paddle_dp::launcher
