// A frame is a length of four bytes, and so many bytes. The listener sends the greeting and its challenge. The caller
// seals the job's terms, and all later frames are sealed messages, unless the listener answers with a refusal.
#include "launcher/elastic/link.h"

#include <netinet/tcp.h>

#include <array>
#include <cstring>

#include <fmt/core.h>

#include "collectives/rendezvous/secret.h"

namespace paddle_dp::launcher {
namespace {

using rendezvous::Owner;
using rendezvous::SocketAddress;

constexpr std::string_view link_greeting = "paddle-dp elastic 1 ", refusal_start = "refused: ";
constexpr size_t longest_greeting = 1 << 16, longest_frame = 64 << 20;

FileDescriptor link_socket(const SocketAddress& address) {
  return FileDescriptor(socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

void switch_on(const FileDescriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

rendezvous::Endpoint end_of(int (*call)(int, sockaddr*, socklen_t*), const FileDescriptor& socket) {
  SocketAddress address;
  return call(socket.get(), address.get(), &address.length) == 0 ? address.endpoint() : rendezvous::Endpoint{};
}

}  // namespace

FileDescriptor listen_at(rendezvous::Endpoint& where) {
  SocketAddress address = SocketAddress::of(where);
  FileDescriptor listener = link_socket(address);
  switch_on(listener, SOL_SOCKET, SO_REUSEADDR);
  if (bind(listener.get(), address.get(), address.length) != 0 || listen(listener.get(), SOMAXCONN) != 0) return {};
  where.port = end_of(getsockname, listener).port;
  return listener;
}

Link Link::dial(const rendezvous::Endpoint& where, const Terms& terms) {
  SocketAddress address = SocketAddress::of(where);
  Link link(link_socket(address), terms, State::connecting);
  switch_on(link.socket_, IPPROTO_TCP, TCP_NODELAY);
  if (connect(link.socket_.get(), address.get(), address.length) != 0 && errno != EINPROGRESS)
    link.close(errno == ECONNREFUSED ? State::nobody_listens : State::closed);
  return link;
}

std::optional<Link> Link::accept(const FileDescriptor& listener, const Terms& terms) {
  Link link(FileDescriptor(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)), terms,
            State::greeting);
  if (!link.socket_) return std::nullopt;
  switch_on(link.socket_, IPPROTO_TCP, TCP_NODELAY);
  link.gate_ = std::make_unique<rendezvous::Gate>(terms.secret);
  link.write_frame(std::string(link_greeting) + link.gate_->challenge());
  return link;
}

std::string Link::address() const { return end_of(getsockname, socket_).host; }

pollfd Link::awaited() const {
  const bool writes = state_ == State::connecting || !output_.empty();
  return {socket_.get(), static_cast<short>(POLLIN | (writes ? POLLOUT : 0))};
}

void Link::close(State why) {
  if (!is_over()) state_ = why;
  socket_ = {};
}

void Link::finish_connecting() {
  if (pollfd writable{socket_.get(), POLLOUT}; poll(&writable, 1, 0) <= 0) return;
  int error = 0;
  socklen_t length = sizeof error;
  getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &length);
  if (error != 0) return close(error == ECONNREFUSED ? State::nobody_listens : State::closed);
  state_ = State::greeting;
}

void Link::send(std::string_view message) {
  if (state_ == State::open && conversation_) write_frame(conversation_->seal(message));
}

void Link::write_frame(std::string_view frame) {
  const uint32_t length = htonl(frame.size());
  output_.append(reinterpret_cast<const char*>(&length), sizeof length).append(frame);
  flush();
}

// A connection that has broken is closed by `pump`, once it has read what had come before.
void Link::flush() {
  const ssize_t sent = ::send(socket_.get(), output_.data(), output_.size(), MSG_NOSIGNAL);
  output_.erase(0, sent >= 0 || errno == EAGAIN ? std::max<ssize_t>(sent, 0) : output_.size());
  if (output_.size() > longest_frame) close();
}

std::vector<std::string> Link::pump() {
  std::vector<std::string> messages;
  if (state_ == State::connecting) finish_connecting();
  if (state_ == State::connecting || is_over()) return messages;
  if (!output_.empty()) flush();
  std::array<char, 1 << 16> bytes;
  const ssize_t count = recv(socket_.get(), bytes.data(), bytes.size(), 0);
  if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) close();
  input_.append(bytes.data(), std::max<ssize_t>(count, 0));

  for (uint32_t length = 0; !is_over() && input_.size() >= sizeof length;) {
    std::memcpy(&length, input_.data(), sizeof length);
    length = ntohl(length);
    if (length > (state_ == State::open ? longest_frame : longest_greeting)) close();
    if (input_.size() < sizeof length + length || is_over()) break;
    const std::string frame = input_.substr(sizeof length, length);
    input_.erase(0, sizeof length + length);
    if (!conversation_) {
      gate_ ? admit_caller(frame) : greet_listener(frame);
    } else if (std::optional<std::string> message = conversation_->unseal(frame)) {
      messages.push_back(std::move(*message));
    } else {
      if (frame.starts_with(refusal_start)) refusal_ = frame.substr(refusal_start.size(), 1000);
      close(refusal_.empty() ? State::closed : State::turned_away);
    }
  }
  return messages;
}

Owner Link::owner_of_other_end() const {
  const rendezvous::Endpoint other = end_of(getpeername, socket_);
  if (!rendezvous::is_this_host(other.host)) return Owner::unknown;
  return rendezvous::owner_of_peer("tcp:" + other.text(), end_of(getsockname, socket_).port);
}

// Without a secret, the other end's user is the only proof.
void Link::greet_listener(const std::string& frame) {
  if (!frame.starts_with(link_greeting)) refusal_ = "it is no launcher of an elastic job, or is of another version";
  if (const Owner owner = terms_->secret.empty() ? owner_of_other_end() : Owner::this_user; owner == Owner::unknown) {
    return close();
  } else if (owner == Owner::another_user) {
    refusal_ = "its job belongs to another user";
  }
  if (!refusal_.empty()) return close(State::turned_away);
  conversation_.emplace(terms_->secret, frame.substr(link_greeting.size()));
  state_ = State::open;
  send(terms_->job);
}

void Link::admit_caller(const std::string& frame) {
  const Owner owner = owner_of_other_end();
  if (owner == Owner::another_user) return turn_away("its job belongs to another user");
  if (owner == Owner::unknown && terms_->secret.empty()) return close();
  std::optional<rendezvous::Gate::Entry> entry = gate_->admit(frame);
  if (!entry) return turn_away(fmt::format("the secret differs: {}", rendezvous::secret_advice));
  if (entry->message != terms_->job) return turn_away(fmt::format("it runs {}, not {}", terms_->job, entry->message));
  conversation_ = std::move(entry->conversation);
  state_ = State::open;
}

void Link::turn_away(const std::string& reason) {
  write_frame(std::string(refusal_start) + reason);
  close();
}

}  // namespace paddle_dp::launcher
