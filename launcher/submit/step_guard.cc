#include "launcher/submit/step_guard.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "launcher/supervisor/console.h"
#include "launcher/supervisor/post_mortem.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

// The tasks' own launchers kill the ranks when the grace period ends, and need a moment to report that.
constexpr Seconds patience_after_grace{10};
constexpr Seconds pause_between_deliveries{2};

void send_number(int socket, int number) { send(socket, &number, sizeof number, MSG_NOSIGNAL); }

// Nothing once the other side has closed.
std::optional<int> receive_number(int socket) {
  int number = 0;
  return recv(socket, &number, sizeof number, 0) == sizeof number ? std::optional(number) : std::nullopt;
}

// Fails while the step has not begun, and once Slurm is ending the job, in which case it signals the tasks itself. The
// step is named, since a signal to the job would also reach the steps of other launchers.
bool signal_tasks(const std::string& step_name, int signal) {
  const std::string script = fmt::format(
      R"(step=$(squeue --steps --jobs="$SLURM_JOB_ID" --noheader --format='%i %j' | sed -n 's/ {}$//p') &&
         [ -n "$step" ] && scancel --signal={} "$step" 2>/dev/null)",
      step_name, signal);
  return std::system(script.c_str()) == 0;
}

int watch_srun(Child child, const std::string& step_name, Seconds grace, int launcher) {
  std::vector<Child> children;
  children.push_back(std::move(child));
  Keeper srun(children);
  int status = 1;
  int undelivered = 0;
  std::optional<Clock::time_point> stopping_since;
  Clock::time_point last_delivery;
  bool has_given_up = false;
  while (!srun.finished()) {
    std::array<pollfd, 2> events{{{launcher, POLLIN}, {srun.descriptor(), POLLIN}}};
    poll(events.data(), events.size(), stopping_since ? 200 : -1);
    if (const std::optional<ChildEnd> end = srun.next_end()) status = shell_status(end->wait_status);
    if (events[0].revents != 0) {
      // Slurm kills the launcher without warning when the batch script that started it exits.
      const std::optional<int> received = receive_number(launcher);
      if (!received) launcher = -1;
      const int signal = received.value_or(SIGTERM);
      if (signal == SIGINT || !stops_the_job(signal)) {
        srun.signal(signal);  // These it passes on.
      } else {
        undelivered = signal;
      }
      if (!stopping_since && stops_the_job(signal)) stopping_since = Clock::now();
    }
    if (undelivered != 0 && !srun.finished() && Clock::now() - last_delivery > pause_between_deliveries) {
      if (signal_tasks(step_name, undelivered)) undelivered = 0;
      last_delivery = Clock::now();
    }
    const bool is_overdue = stopping_since && Clock::now() - *stopping_since > grace + patience_after_grace;
    if (is_overdue && !std::exchange(has_given_up, true)) srun.signal(SIGTERM);
  }
  return status;
}

[[noreturn]] void be_orphan(Child srun, const std::string& step_name, Seconds grace, int launcher) {
  try {
    send_number(launcher, watch_srun(std::move(srun), step_name, grace, launcher));
  } catch (const std::exception& error) {
    say(error.what());
  }
  _exit(0);
}

}  // namespace

int guard_step(Child srun, const std::string& step_name, Seconds grace, Signals& signals) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_with_errno("cannot start srun");
  const FileDescriptor line(ends[0]);
  srun.reads_input = true;
  const pid_t parent_of_orphan = fork();
  if (parent_of_orphan == 0) {
    close(line.get());
    setsid();
    if (fork() == 0) be_orphan(std::move(srun), step_name, grace, ends[1]);
    _exit(0);
  }
  if (parent_of_orphan < 0) fail_with_errno("cannot start srun");
  close(ends[1]);
  waitpid(parent_of_orphan, nullptr, 0);

  std::array<pollfd, 2> events{{{line.get(), POLLIN}, {signals.descriptor(), POLLIN}}};
  while (events[0].revents == 0) {
    poll(events.data(), events.size(), -1);
    for (const int signal : signals.take()) send_number(line.get(), signal);
  }
  // A socket that was closed with unread signals reports that once, before the status.
  std::optional<int> status = receive_number(line.get());
  if (!status) status = receive_number(line.get());
  if (!status) fail<Error>("the process that watched srun has died, and srun with it");
  return *status;
}

}  // namespace paddle_dp::launcher
