#include "tests/support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <thread>

#include "runtime/base/check.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {

Process::Process(const std::vector<std::string>& command, const RunOptions& options)
    : limit_(options.limit), output_(memfd_create("output", MFD_CLOEXEC)) {
  fcntl(output_.get(), F_SETFL, O_APPEND);
  Environment environment = options.environment;
  environment.merge(current_environment());

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output_.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output_.get(), STDERR_FILENO);
  if (!options.directory.empty()) posix_spawn_file_actions_addchdir_np(&actions, options.directory.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t all_signals;
  sigfillset(&all_signals);
  posix_spawnattr_setsigdefault(&attributes, &all_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  const int error = posix_spawnp(&pid_, command.at(0).c_str(), &actions, &attributes, c_strings(command).data(),
                                 c_strings(assignments(environment)).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  require<Error>(error == 0, "cannot run {}: {}", command[0], std::generic_category().message(error));
}

Process::~Process() {
  if (reaped_) return;
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

std::string Process::output() const { return read_file(fmt::format("/proc/self/fd/{}", output_.get())); }

void Process::wait_for_output(std::string_view text) const {
  if (eventually([&] { return output().find(text) != std::string::npos; }, limit_)) return;
  fail<Error>("the program never printed '{}', only:\n{}", text, output());
}

Outcome Process::wait() {
  int status = 0;
  reaped_ = eventually([&] { return waitpid(pid_, &status, WNOHANG) == pid_; }, limit_);
  require<Error>(reaped_, "the program still runs after {} s; it printed:\n{}", limit_.count(), output());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output()};
}

Outcome run(const std::vector<std::string>& command, const RunOptions& options) {
  return Process(command, options).wait();
}

bool eventually(const std::function<bool()>& condition, Seconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

std::vector<std::string> under_launcher(int ranks, std::vector<std::string> command) {
  command.insert(command.begin(), {built("bin/paddle-launch"), "--nproc_per_node", std::to_string(ranks)});
  return command;
}

std::vector<std::string> under_mpirun(int ranks, const std::vector<std::string>& command) {
  std::vector<std::string> words{"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                                 "-np",    std::to_string(ranks)};
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

}  // namespace paddle_dp::test
