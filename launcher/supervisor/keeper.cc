// The launcher has threads, and one of them may hold an allocator's lock at the fork. So the keeper and its children
// allocate nothing: all that they need is made before.
#include "launcher/supervisor/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>
#include <numeric>
#include <span>

#include "launcher/supervisor/process_table.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::launcher {
namespace {

constexpr int cannot_execute = 126;
constexpr int has_started = -1;  // In place of a wait status, in the keeper's news of a child.

// A child in the form that the system's calls take.
struct Start {
  explicit Start(const Child& planned)
      : child(&planned),
        variables(assignments(planned.environment)),
        arguments(c_strings(planned.command)),
        environment(c_strings(variables)),
        mask(planned.cpus.empty() ? 0 : planned.cpus.back() / CPU_SETSIZE + 1) {
    for (const int cpu : planned.cpus) CPU_SET_S(cpu, mask_bytes(), mask.data());
  }
  size_t mask_bytes() const { return mask.size() * sizeof(cpu_set_t); }

  const Child* child;
  std::vector<std::string> variables;
  std::vector<char*> arguments, environment;
  std::vector<cpu_set_t> mask;
  pid_t pid = 0;  ///< While it runs.
};

// Orphans pass to a subreaper, so killing children until there are none reaches every descendant.
void kill_descendants(const std::vector<pid_t>& spared) {
  const auto kills = [&](pid_t pid) { return std::ranges::count(spared, pid) == 0 && kill(pid, SIGKILL) == 0; };
  for (bool found = true; std::exchange(found, false);) {
    for_each_child(kills);  // All are struck before any is waited for.
    for_each_child([&](pid_t pid) {
      if (!kills(pid)) return;
      found = true;
      waitpid(pid, nullptr, 0);
    });
  }
}

void report_errno(int descriptor, std::string_view failure, std::string_view path) {
  std::array<char, PIPE_BUF> line;
  const char* end = fmt::format_to_n(line.data(), line.size(), "{} {}: {}\n", failure, path, std::strerror(errno)).out;
  write_all(descriptor, {line.data(), end});
}

[[noreturn]] void become(const Start& start, pid_t keeper) {
  const Child& child = *start.child;
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) _exit(cannot_execute);
  if (!child.reads_input) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (child.output) dup2(child.output.get(), STDOUT_FILENO);
  if (child.errors) dup2(child.errors.get(), STDERR_FILENO);
  if (!start.mask.empty()) sched_setaffinity(0, start.mask_bytes(), start.mask.data());
  for (const int signal : {SIGPIPE, SIGINT, SIGQUIT}) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvpe(child.path.c_str(), start.arguments.data(), start.environment.data());
  report_errno(STDERR_FILENO, "cannot execute", child.path);
  _exit(cannot_execute);
}

// The end of a child that cannot be started is reported at once.
void start_children(std::span<Start> starts, int launcher) {
  const pid_t keeper = getpid();
  for (Start& start : starts) {
    const pid_t pid = fork();
    if (pid == 0) become(start, keeper);
    ChildEnd news{.index = static_cast<int>(&start - starts.data()), .wait_status = has_started};
    if (pid > 0) {
      setpgid(pid, pid);
      news.pid = start.pid = pid;
    } else {
      const Child& child = *start.child;
      report_errno(child.errors ? child.errors.get() : STDERR_FILENO, "cannot start a process for", child.path);
      news.wait_status = W_EXITCODE(cannot_execute, 0);
    }
    send(launcher, &news, sizeof news, MSG_NOSIGNAL);
  }
}

// The keeper process.
[[noreturn]] void keep(std::span<Start> starts, int socket) noexcept {
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, "paddle-keeper");
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_signal, nullptr);
  start_children(starts, socket);

  // Holding the launcher's sockets would hide its death, from the other hosts and from this loop.
  const int launcher = dup2(socket, 0);
  closefrom(1);
  std::array<pollfd, 2> events{{{launcher, POLLIN}, {signalfd(-1, &child_signal, SFD_NONBLOCK), POLLIN}}};
  while (std::ranges::any_of(starts, &Start::pid)) {
    poll(events.data(), events.size(), -1);
    if (events[0].revents != 0) {
      int signal = 0;
      if (recv(launcher, &signal, sizeof signal, 0) <= 0) break;
      for (const Start& start : starts) {
        if (start.pid != 0 && kill(-start.pid, signal) != 0) kill(start.pid, signal);
      }
    }
    for (signalfd_siginfo info{}; read(events[1].fd, &info, sizeof info) > 0;) continue;
    for (ChildEnd end; (end.pid = waitpid(-1, &end.wait_status, WNOHANG)) > 0;) {
      const auto child = std::ranges::find(starts, end.pid, &Start::pid);
      if (child == starts.end()) continue;
      end.index = static_cast<int>(child - starts.begin());
      child->pid = 0;
      send(launcher, &end, sizeof end, MSG_NOSIGNAL);
    }
  }
  kill_descendants({});
  _exit(0);
}

}  // namespace

Keeper::Keeper(const std::vector<Child>& children) : running_(children.size()), pids_(children.size()) {
  for_each_child([&](pid_t pid) { inherited_.push_back(pid); });
  std::vector<Start> starts(children.begin(), children.end());
  std::iota(running_.begin(), running_.end(), 0);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_with_errno("cannot make a socket");
  socket_ = FileDescriptor(ends[0]);
  const FileDescriptor keepers_end(ends[1]);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pid_ = fork();
  if (pid_ < 0) fail_with_errno("cannot start a process");
  if (pid_ > 0) return;
  socket_ = {};  // A child that is slow to start would otherwise hold it open.
  keep(starts, keepers_end.get());
}

Keeper::~Keeper() {
  if (socket_) collect();
}

void Keeper::collect() {
  socket_ = {};
  int status = 0;
  waitpid(pid_, &status, 0);
  if (status != 0) kill_descendants(inherited_);
}

void Keeper::signal(int number) const { send(socket_.get(), &number, sizeof number, MSG_NOSIGNAL); }

std::optional<ChildEnd> Keeper::next_end() {
  ChildEnd end;
  while (socket_) {
    ssize_t length = recv(socket_.get(), &end, sizeof end, MSG_DONTWAIT);
    // A keeper that exits with a signal unread resets the socket, ahead of the ends that it has sent.
    if (length < 0 && errno == ECONNRESET) length = recv(socket_.get(), &end, sizeof end, MSG_DONTWAIT);
    if (length < 0) return std::nullopt;
    if (length == 0) collect();
    if (length == 0 || end.wait_status != has_started) break;
    pids_[end.index] = end.pid;
  }
  if (!socket_) {
    if (running_.empty()) return std::nullopt;
    end = {.index = running_.front(), .wait_status = SIGKILL};
  }
  std::erase(running_, end.index);
  return end;
}

}  // namespace paddle_dp::launcher
