#include "launcher/supervisor/signals.h"

#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "runtime/base/check.h"

namespace paddle_dp::launcher {

namespace {

constexpr std::array stop_signals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGABRT};
bool stop_was_taken = false;

}  // namespace

bool stops_the_job(int signal) { return signal != SIGUSR1 && signal != SIGUSR2; }

bool stop_was_requested() {
  sigset_t pending;
  sigpending(&pending);
  return stop_was_taken || std::ranges::any_of(stop_signals, [&](int signal) { return sigismember(&pending, signal); });
}

Signals::Signals() : in_slurm_job_(std::getenv("SLURM_JOB_ID") != nullptr) {
  // A reader of the launcher's output that goes away is no reason to lose the job.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : stop_signals) sigaddset(&set, signal);
  for (const int signal : {SIGUSR1, SIGUSR2}) sigaddset(&set, signal);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  const bool under_nohup = hangup.sa_handler == SIG_IGN;
  if (under_nohup) sigdelset(&set, SIGHUP);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  descriptor_ = FileDescriptor(signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!descriptor_) fail_with_errno("cannot watch for signals");
}

std::vector<int> Signals::take() {
  // `timeout` and shells send one signal twice, to the process and to its group.
  constexpr auto echo = std::chrono::milliseconds(50);
  std::vector<int> signals;
  for (signalfd_siginfo info{}; read(descriptor_.get(), &info, sizeof info) > 0;) {
    const int signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGTERM && stop_was_taken && in_slurm_job_) continue;
    if (signal != last_signal_ || Clock::now() - last_time_ > echo) signals.push_back(signal);
    stop_was_taken = stop_was_taken || stops_the_job(signal);
    last_signal_ = signal;
    last_time_ = Clock::now();
  }
  return signals;
}

}  // namespace paddle_dp::launcher
