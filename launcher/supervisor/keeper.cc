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
#include <csignal>
#include <cstring>
#include <filesystem>
#include <numeric>

#include "launcher/supervisor/process_table.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

constexpr int cannot_execute = 126;

std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  siginfo_t any{};
  if (waitid(P_ALL, 0, &any, WEXITED | WNOHANG | WNOWAIT) != 0) return children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    if (pid != 0 && process_entry(pid).parent == getpid()) children.push_back(pid);
  }
  return children;
}

// Orphans pass to a subreaper, so killing children until there are none reaches every descendant.
void kill_descendants(const std::vector<pid_t>& spared) {
  for (;;) {
    std::vector<pid_t> children = own_children();
    std::erase_if(children, [&](pid_t pid) { return std::ranges::count(spared, pid) > 0 || kill(pid, SIGKILL) != 0; });
    if (children.empty()) return;
    for (const pid_t pid : children) waitpid(pid, nullptr, 0);
  }
}

[[noreturn]] void become(const Child& child, pid_t keeper) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != keeper) _exit(cannot_execute);
  if (!child.reads_input) dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (child.output) dup2(child.output.get(), STDOUT_FILENO);
  if (child.errors) dup2(child.errors.get(), STDERR_FILENO);
  if (!child.cpus.empty()) {
    std::vector<cpu_set_t> mask(child.cpus.back() / CPU_SETSIZE + 1);
    const size_t bytes = mask.size() * sizeof(cpu_set_t);
    for (const int cpu : child.cpus) CPU_SET_S(cpu, bytes, mask.data());
    sched_setaffinity(0, bytes, mask.data());
  }
  for (const int signal : {SIGPIPE, SIGINT, SIGQUIT}) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  execvpe(child.path.c_str(), c_strings(child.command).data(), c_strings(assignments(child.environment)).data());
  dprintf(STDERR_FILENO, "cannot execute %s: %s\n", child.path.c_str(), std::strerror(errno));
  _exit(cannot_execute);
}

// Starts the children, and returns their ids; 0 for one that could not be started, whose end is reported.
std::vector<pid_t> start_children(const std::vector<Child>& children, int launcher) {
  const pid_t keeper = getpid();
  std::vector<pid_t> pids;
  for (const Child& child : children) {
    const pid_t pid = fork();
    if (pid == 0) become(child, keeper);
    if (pid > 0) {
      setpgid(pid, pid);
    } else {
      dprintf(child.errors ? child.errors.get() : STDERR_FILENO, "cannot start a process: %s\n", std::strerror(errno));
      const ChildEnd end{.index = static_cast<int>(pids.size()), .wait_status = W_EXITCODE(cannot_execute, 0)};
      send(launcher, &end, sizeof end, MSG_NOSIGNAL);
    }
    pids.push_back(std::max(pid, 0));
  }
  return pids;
}

// The keeper process. It is forked from a launcher that has threads, so it uses nothing of theirs.
[[noreturn]] void keep(const std::vector<Child>& children, int socket) noexcept {
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_NAME, "paddle-keeper");
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_signal, nullptr);
  std::vector<pid_t> pids = start_children(children, socket);

  // Holding the launcher's sockets would hide its death, from the other hosts and from this loop.
  const int launcher = dup2(socket, 0);
  closefrom(1);
  std::array<pollfd, 2> events{{{launcher, POLLIN}, {signalfd(-1, &child_signal, SFD_NONBLOCK), POLLIN}}};
  while (std::ranges::count(pids, 0) < std::ssize(pids)) {
    poll(events.data(), events.size(), -1);
    if (events[0].revents != 0) {
      int signal = 0;
      if (recv(launcher, &signal, sizeof signal, 0) <= 0) break;
      for (const pid_t pid : pids) {
        if (pid != 0 && kill(-pid, signal) != 0) kill(pid, signal);
      }
    }
    for (signalfd_siginfo info{}; read(events[1].fd, &info, sizeof info) > 0;) continue;
    for (ChildEnd end; (end.pid = waitpid(-1, &end.wait_status, WNOHANG)) > 0;) {
      const auto child = std::ranges::find(pids, end.pid);
      if (child == pids.end()) continue;
      end.index = static_cast<int>(child - pids.begin());
      *child = 0;
      send(launcher, &end, sizeof end, MSG_NOSIGNAL);
    }
  }
  kill_descendants({});
  _exit(0);
}

}  // namespace

Keeper::Keeper(const std::vector<Child>& children) : running_(children.size()), inherited_(own_children()) {
  std::iota(running_.begin(), running_.end(), 0);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_with_errno("cannot make a socket");
  socket_ = FileDescriptor(ends[0]);
  const FileDescriptor keepers_end(ends[1]);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  pid_ = fork();
  if (pid_ < 0) fail_with_errno("cannot start a process");
  if (pid_ == 0) keep(children, keepers_end.get());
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
  if (socket_) {
    ssize_t length = recv(socket_.get(), &end, sizeof end, MSG_DONTWAIT);
    // A keeper that exits with a signal unread resets the socket, ahead of the ends that it has sent.
    if (length < 0 && errno == ECONNRESET) length = recv(socket_.get(), &end, sizeof end, MSG_DONTWAIT);
    if (length < 0) return std::nullopt;
    if (length == 0) collect();
  }
  if (!socket_) {
    if (running_.empty()) return std::nullopt;
    end = {.index = running_.front(), .wait_status = SIGKILL};
  }
  std::erase(running_, end.index);
  return end;
}

}  // namespace paddle_dp::launcher
