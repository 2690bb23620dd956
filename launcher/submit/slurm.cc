#include "launcher/submit/slurm.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>

#include "launcher/plan/plan.h"
#include "launcher/plan/slurm_job.h"
#include "launcher/submit/requeue.h"
#include "launcher/submit/setup.h"
#include "launcher/supervisor/console.h"
#include "launcher/supervisor/log_files.h"
#include "launcher/supervisor/program.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

constexpr int cpus_for_each_card = 4;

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

// Slurm gives a task one CPU, which the trainer, the data loader and NCCL's threads would all share. sbatch refuses
// --cpus-per-gpu without cards, and together with --cpus-per-task.
bool needs_cpus_for_cards(const Options& options, bool names_cards) {
  Words words;
  for (const std::string& line : options.sbatch_args) append(words, split_words(line));
  const auto has = [&](std::string_view prefix) {
    return std::ranges::any_of(words, [&](const std::string& word) { return word.starts_with(prefix); });
  };
  const auto mentions = [&](std::string_view text) {
    return std::ranges::any_of(words, [&](const std::string& word) { return word.find(text) != std::string::npos; });
  };
  const bool asks_for_cards = names_cards || has("--gpus") || has("-G") || has("--gres=gpu") ||
                              (has("--gres") && (has("gpu:") || mentions(",gpu")));
  return asks_for_cards && !has("-c") && !has("--cpus-per") && !(has("--tres-per-task") && mentions("cpu"));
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
  if (needs_cpus_for_cards(options, !cards.empty())) {
    script += sbatch_directive({fmt::format("--cpus-per-gpu={}", cpus_for_each_card)});
  }
  if (options.requeue_before > 0) {
    script += sbatch_directive(
        {"--requeue", "--open-mode=append", fmt::format("--signal=B:USR1@{}", options.requeue_before)});
  }
  // Later directives win.
  for (const std::string& line : options.sbatch_args) script += sbatch_directive(split_words(line));

  // sbatch passes on the variables of the step in which it is called, such as the shell of `srun --pty`.
  script += R"(unset "${!SLURM_STEP_@}" "${!SLURM_PTY_@}" "${!SLURM_CPU_BIND@}")"
            "\n";
  script += setup_script(options.setup);
  Words own_flags{"--submit", "--sbatch_args", "--setup", "--requeue_before", "--max_requeue", "--dry_run", "--nnodes"};
  if (!cards.empty()) own_flags.emplace_back("--gpus");
  Words command{launcher};
  if (options.requeue_before > 0 && !options.grace_period)
    append(command, {"--grace_period", std::to_string(options.requeue_before)});
  append(command, restate(options, own_flags));
  if (options.requeue_before > 0) return script + requeuing_script(options, command);
  // Slurm's SIGTERM may reach only the script's own process, so the launcher must be that process.
  return script + "exec " + shell_line(command) + '\n';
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
  replace_process({"sbatch", path}, without_slurm_job(environment));
}

}  // namespace paddle_dp::launcher
