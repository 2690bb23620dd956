#include "collectives/rendezvous/local_notice.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <fstream>
#include <set>

#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp::rendezvous {
namespace {

std::string notice_path(const std::string& name) { return fmt::format("paddle-dp/notice/{}/{}", geteuid(), name); }

// Binds or connects.
bool reach_notice(int (*call)(int, const sockaddr*, socklen_t), const FileDescriptor& socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = notice_path(name).copy(&address.sun_path[1], sizeof address.sun_path - 1);
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + length) == 0;
}

FileDescriptor notice_socket() { return FileDescriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

bool peer_is_this_user(const FileDescriptor& connection) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
}

// A reader that takes nothing holds the others up only briefly.
bool hand_over_text(const FileDescriptor& reader, const std::string& text) {
  constexpr timeval patience{.tv_sec = 1};
  setsockopt(reader.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  const bool is_sent = send(reader.get(), text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text);
  shutdown(reader.get(), SHUT_WR);
  return is_sent;
}

}  // namespace

LocalNotice::LocalNotice(const std::string& name, std::function<std::string()> text, int64_t readers)
    : listener_(notice_socket()) {
  if (!reach_notice(bind, listener_, name) || listen(listener_.get(), SOMAXCONN) != 0)
    fail_with_errno("cannot announce the job on this host; does another one run with the same master address?");
  thread_ = std::thread([this, text = std::move(text), readers]() mutable {
    while (readers > 0) {
      const FileDescriptor reader(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!reader && errno != EINTR) break;
      if (peer_is_this_user(reader) && hand_over_text(reader, text())) --readers;
    }
    shutdown(listener_.get(), SHUT_RDWR);
  });
}

LocalNotice::~LocalNotice() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

std::string LocalNotice::name_part(std::string_view text) {
  return fmt::format("{:016x}", XXH64(text.data(), text.size(), 0));
}

std::vector<std::string> LocalNotice::list(const std::string& prefix) {
  const std::string start = '@' + notice_path(prefix);
  std::set<std::string> names;
  std::ifstream sockets("/proc/net/unix");
  for (std::string word; sockets >> word;) {
    if (word.starts_with(start)) names.insert(prefix + word.substr(start.size()));
  }
  return {names.begin(), names.end()};
}

std::string LocalNotice::read(const std::string& name, Deadline deadline) {
  const auto in_time = [&] { return std::chrono::system_clock::now() < deadline; };
  for (; in_time(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const FileDescriptor connection = notice_socket();
    if (!reach_notice(connect, connection, name)) continue;
    require<Error>(peer_is_this_user(connection), "another user's process poses as a part of this job");
    std::string text;
    for (ssize_t length = 1; length > 0;) {
      pollfd readable{.fd = connection.get(), .events = POLLIN};
      while (poll(&readable, 1, 100) <= 0 && in_time()) continue;
      std::array<char, 4096> part{};
      length = recv(connection.get(), part.data(), part.size(), MSG_DONTWAIT);
      if (length == 0 && !text.empty()) return text;
      text.append(part.data(), std::max<ssize_t>(length, 0));
    }
  }
  return "";
}

}  // namespace paddle_dp::rendezvous
