#include "collectives/rendezvous/local_notice.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include <xxhash.h>

#include "runtime/base/check.h"

namespace paddle_dp::rendezvous {
namespace {

sockaddr_un notice_address(const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format_to(&address.sun_path[1], "paddle-dp/notice/{}/{:x}", geteuid(), XXH64(name.data(), name.size(), 0));
  return address;
}

FileDescriptor notice_socket() { return FileDescriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)); }

bool peer_is_this_user(const FileDescriptor& connection) {
  ucred peer{};
  socklen_t length = sizeof peer;
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid();
}

}  // namespace

LocalNotice::LocalNotice(const std::string& name, std::string text, int readers) : listener_(notice_socket()) {
  const sockaddr_un address = notice_address(name);
  if (bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener_.get(), SOMAXCONN) != 0) {
    fail_with_errno("rank 0 cannot announce the job on this host; does another one run with the same master address?");
  }
  thread_ = std::thread([this, text = std::move(text), readers]() mutable {
    while (readers > 0) {
      const FileDescriptor reader(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (!reader && errno != EINTR) break;
      if (peer_is_this_user(reader) && send(reader.get(), text.data(), text.size(), MSG_NOSIGNAL) > 0) --readers;
    }
    shutdown(listener_.get(), SHUT_RDWR);
  });
}

LocalNotice::~LocalNotice() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

std::string LocalNotice::read(const std::string& name, Deadline deadline) {
  const sockaddr_un address = notice_address(name);
  const auto in_time = [&] { return std::chrono::system_clock::now() < deadline; };
  for (; in_time(); std::this_thread::sleep_for(std::chrono::milliseconds(5))) {
    const FileDescriptor connection = notice_socket();
    if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) continue;
    require<Error>(peer_is_this_user(connection), "another user's process poses as rank 0 of this job");
    pollfd readable{.fd = connection.get(), .events = POLLIN};
    while (poll(&readable, 1, 100) <= 0 && in_time()) continue;
    std::array<char, 256> text{};
    const ssize_t length = recv(connection.get(), text.data(), text.size(), MSG_DONTWAIT);
    if (length > 0) return {text.data(), static_cast<size_t>(length)};
  }
  return "";
}

}  // namespace paddle_dp::rendezvous
