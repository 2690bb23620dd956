#include "executor/checkpoint/signals.h"

#include <atomic>
#include <csignal>
#include <mutex>
#include <utility>

namespace paddle_dp {
namespace {

std::atomic<unsigned> sigterms, sigusr1s;

std::mutex watches_mutex;
int watches = 0;
struct sigaction outer_sigterm, outer_sigusr1;

void count_signal(int signal) { ++(signal == SIGTERM ? sigterms : sigusr1s); }

bool has_grown(unsigned& seen, unsigned now) { return std::exchange(seen, now) != now; }

}  // namespace

SignalWatch::SignalWatch() : sigterms_seen_(sigterms), sigusr1s_seen_(sigusr1s) {
  const std::scoped_lock lock(watches_mutex);
  if (watches++ > 0) return;
  struct sigaction counting {};
  counting.sa_handler = count_signal;
  counting.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &counting, &outer_sigterm);
  sigaction(SIGUSR1, &counting, &outer_sigusr1);
}

SignalWatch::~SignalWatch() {
  const std::scoped_lock lock(watches_mutex);
  if (--watches > 0) return;
  sigaction(SIGTERM, &outer_sigterm, nullptr);
  sigaction(SIGUSR1, &outer_sigusr1, nullptr);
}

bool SignalWatch::take_sigterm() { return has_grown(sigterms_seen_, sigterms); }
bool SignalWatch::take_sigusr1() { return has_grown(sigusr1s_seen_, sigusr1s); }

}  // namespace paddle_dp
