#include "launcher/supervisor/signals.h"

#include <sys/signalfd.h>

#include <csignal>

#include "runtime/base/check.h"

namespace paddle_dp::launcher {

bool stops_the_job(int signal) { return signal != SIGUSR1 && signal != SIGUSR2; }

Signals::Signals() {
  // A reader of the launcher's output that goes away is no reason to lose the job.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGINT, SIGTERM, SIGQUIT, SIGABRT, SIGUSR1, SIGUSR2}) sigaddset(&set, signal);
  struct sigaction hangup {};
  sigaction(SIGHUP, nullptr, &hangup);
  const bool under_nohup = hangup.sa_handler == SIG_IGN;
  if (!under_nohup) sigaddset(&set, SIGHUP);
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
    if (signal != last_signal_ || Clock::now() - last_time_ > echo) signals.push_back(signal);
    last_signal_ = signal;
    last_time_ = Clock::now();
  }
  return signals;
}

}  // namespace paddle_dp::launcher
