#include "collectives/core/message.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstring>
#include <random>

#include "collectives/rendezvous/network.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

// Returns false if nothing is ready by `deadline`.
bool poll_until(std::vector<pollfd>& sockets, Clock::time_point deadline) {
  for (;;) {
    const int64_t left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    if (poll(sockets.data(), sockets.size(), static_cast<int>(std::clamp<int64_t>(left, 0, 1000))) > 0) return true;
    if (left <= 0) return false;
  }
}

bool receive_exactly(const FileDescriptor& socket, void* destination, size_t bytes, Clock::time_point deadline) {
  for (size_t got = 0; got < bytes;) {
    errno = ETIMEDOUT;
    if (!wait_until_readable(socket, deadline)) return false;
    errno = ECONNRESET;
    const ssize_t count = recv(socket.get(), static_cast<char*>(destination) + got, bytes - got, 0);
    if (count <= 0) return false;
    got += count;
  }
  return true;
}

// A connection that has yet to say, in a greeting of a known length, which member it is.
struct Newcomer {
  FileDescriptor socket;
  std::string greeting;
};

std::string greeting_of(const std::string& ticket, int index) { return fmt::format("{:08}{}", index, ticket); }

// Reads what has arrived, and either leaves the newcomer waiting, or moves it to `members`, or drops it.
void hear(Newcomer& newcomer, const std::string& ticket, std::vector<FileDescriptor>& members) {
  std::string rest(greeting_of(ticket, 0).size() - newcomer.greeting.size(), '\0');
  const ssize_t count = recv(newcomer.socket.get(), rest.data(), rest.size(), 0);
  if (count > 0) newcomer.greeting.append(rest, 0, count);
  if (count > 0 && count < std::ssize(rest)) return;
  FileDescriptor socket = std::move(newcomer.socket);
  const int index = std::atoi(newcomer.greeting.substr(0, 8).c_str());
  if (count <= 0 || index < 1 || index >= std::ssize(members) || members[index] ||
      !rendezvous::same_token(newcomer.greeting, greeting_of(ticket, index))) {
    return log_warning("refused a process that does not belong to this job");
  }
  send_message(socket, "");
  members[index] = std::move(socket);
}

bool send_all(const FileDescriptor& socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

}  // namespace

uint64_t random_id() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>(1)(source);
}

bool wait_until_readable(const FileDescriptor& socket, Clock::time_point deadline) {
  std::vector<pollfd> sockets{{.fd = socket.get(), .events = POLLIN}};
  return poll_until(sockets, deadline);
}

bool send_message(const FileDescriptor& socket, std::string_view message) {
  const auto length = static_cast<uint32_t>(message.size());
  return send_all(socket, bytes_of(length).append(message));
}

std::optional<std::string> receive_message(const FileDescriptor& socket, Clock::time_point deadline) {
  constexpr uint32_t longest_message = 1 << 26;
  uint32_t length = 0;
  if (!receive_exactly(socket, &length, sizeof length, deadline) || length > longest_message) return std::nullopt;
  std::string message(length, '\0');
  if (!receive_exactly(socket, message.data(), length, deadline)) return std::nullopt;
  return message;
}

bool introduce(const FileDescriptor& socket, const std::string& ticket, int index, Clock::time_point deadline) {
  return send_all(socket, greeting_of(ticket, index)) && receive_message(socket, deadline);
}

std::vector<FileDescriptor> admit_members(const FileDescriptor& listener, int count, const std::string& ticket,
                                          const std::function<bool(const FileDescriptor&)>& is_trusted,
                                          Clock::time_point deadline) {
  std::vector<FileDescriptor> members(count);
  std::vector<Newcomer> newcomers;
  const auto is_absent = [](const FileDescriptor& socket) { return !socket; };
  while (std::any_of(members.begin() + 1, members.end(), is_absent) && Clock::now() < deadline) {
    std::vector<pollfd> sockets{{.fd = listener.get(), .events = POLLIN}};
    for (const Newcomer& newcomer : newcomers) sockets.push_back({.fd = newcomer.socket.get(), .events = POLLIN});
    if (!poll_until(sockets, deadline)) break;
    for (size_t i = 0; i < newcomers.size(); ++i) {
      if (sockets[i + 1].revents != 0) hear(newcomers[i], ticket, members);
    }
    std::erase_if(newcomers, [](const Newcomer& newcomer) { return !newcomer.socket; });
    if (sockets[0].revents == 0) continue;
    FileDescriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!socket && (errno == EMFILE || errno == ENFILE)) fail_with_errno("cannot accept a rank's connection");
    if (socket && is_trusted(socket)) newcomers.push_back({.socket = std::move(socket)});
  }
  return members;
}

}  // namespace paddle_dp
