#include "runtime/cpu/spin_control.h"

#include <omp.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

namespace paddle_dp {
namespace {

// How long this process's threads have stood in the queue for a core, in sum; 0 where the kernel does not tell.
std::chrono::nanoseconds time_queued_for_cores() {
  int64_t sum = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator thread("/proc/self/task", error), end; thread != end;
       thread.increment(error)) {
    int64_t running = 0;
    int64_t queued = 0;
    if (std::ifstream(thread->path() / "schedstat") >> running >> queued) sum += queued;
  }
  return std::chrono::nanoseconds(sum);
}

// Returns once the host has been `busy`, or not, for `periods` in a row.
void await_host(bool busy, int periods) {
  constexpr auto period = std::chrono::milliseconds(200);
  // One late thread holds up its whole team, so the measure is the queueing of all threads against the wall clock.
  constexpr auto most_queueing = period / 5;
  auto before = time_queued_for_cores();
  for (int seen = 0; seen < periods;) {
    std::this_thread::sleep_for(period);
    const auto now = time_queued_for_cores();
    seen = (now - before > most_queueing) == busy ? seen + 1 : 0;
    before = now;
  }
}

// libgomp reads its spin count once, before any code of ours runs. But its manual also promises to spin only 100 times
// while it has more threads than there are CPUs. The threads of a team count, asleep, until their leader ends.
void hold_surplus_threads_while_busy() {
#pragma omp parallel num_threads(omp_get_num_procs() + 1)
  {
#pragma omp barrier  // An empty region would be optimised away.
  } await_host(/*busy=*/false, 10);
}

void watch_host() try {
  while (true) {
    await_host(/*busy=*/true, 1);
    std::thread(hold_surplus_threads_while_busy).join();
  }
} catch (const std::system_error&) {
  // A process that may start no more threads keeps spinning.
}

void start_watching_host() {
  if (std::getenv("OMP_WAIT_POLICY") != nullptr || std::getenv("GOMP_SPINCOUNT") != nullptr) return;
  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(watch_host).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

void spin_only_on_an_idle_host() { [[maybe_unused]] static const bool started = (start_watching_host(), true); }

}  // namespace paddle_dp
