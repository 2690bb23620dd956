#include "collectives/messages/connection.h"

#include <netinet/tcp.h>

#include <array>
#include <cstring>
#include <system_error>

namespace paddle_dp {
namespace {

using FrameLength = uint64_t;
constexpr FrameLength longest_greeting = 1024;

void send_without_delay(const FileDescriptor& socket) {
  const int yes = 1;
  setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
}

}  // namespace

Connection::Connection(rendezvous::SocketAddress address, std::string ticket, int own_rank, int peer)
    : stage_(Stage::calling), peer_(peer), address_(address), ticket_(std::move(ticket)), own_rank_(own_rank) {
  call();
}

Connection::Connection(FileDescriptor socket, const std::string& ticket)
    : stage_(Stage::awaiting_claim), socket_(std::move(socket)) {
  send_without_delay(socket_);
  write(gate_.emplace(ticket).challenge());
}

pollfd Connection::event() const {
  return {.fd = socket_.get(), .events = static_cast<short>(POLLIN | (outgoing_.empty() ? 0 : POLLOUT))};
}

void Connection::call() {
  socket_ = FileDescriptor(socket(address_.family(), SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  stage_ = Stage::awaiting_challenge;
  send_without_delay(socket_);
  if (connect(socket_.get(), address_.get(), address_.length) != 0 && errno != EINPROGRESS)
    end(std::generic_category().message(errno));
}

void Connection::end(std::string why) {
  const bool is_refused = stage_ == Stage::awaiting_challenge && errno == ECONNREFUSED;
  socket_ = {};
  outgoing_.clear();
  if (!is_refused) return void(ending_ = std::move(why));
  // The peer listens from its own first send or receive on.
  stage_ = Stage::calling;
  next_try_ = Clock::now() + std::min<Clock::duration>((Clock::now() - began_) / 8, std::chrono::milliseconds(50));
}

void Connection::send(const std::string& frame) { stage_ == Stage::open ? write(frame) : held_back_.push_back(frame); }

void Connection::write(const std::string& frame) {
  if (!socket_) return;
  const FrameLength length = frame.size();
  outgoing_.push_back(bytes_of(length) + frame);
  flush();
}

// An error is left for `read` to find, after the frames that have come before it.
void Connection::flush() {
  while (!outgoing_.empty()) {
    const std::string& bytes = outgoing_.front();
    const ssize_t count = ::send(socket_.get(), bytes.data() + written_, bytes.size() - written_, MSG_NOSIGNAL);
    if (count < 0) return;
    if ((written_ += count) < bytes.size()) continue;
    outgoing_.pop_front();
    written_ = 0;
  }
}

void Connection::read() {
  std::array<char, 65536> buffer;
  for (;;) {
    const ssize_t count = recv(socket_.get(), buffer.data(), buffer.size(), 0);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count == 0) errno = ECONNRESET;
    if (count <= 0) return end(std::generic_category().message(errno));
    incoming_.append(buffer.data(), count);
    if (count < std::ssize(buffer) || stage_ != Stage::open) return;
  }
}

std::vector<std::string> Connection::advance() {
  if (stage_ == Stage::calling && Clock::now() >= next_try_) call();
  if (!socket_) return {};
  flush();
  read();
  std::vector<std::string> frames;
  size_t used = 0;
  for (FrameLength length = 0; incoming_.size() - used >= sizeof length; used += sizeof length + length) {
    std::memcpy(&length, &incoming_[used], sizeof length);
    if (stage_ != Stage::open && length > longest_greeting) greet("");
    if (incoming_.size() - used - sizeof length < length || (stage_ != Stage::open && !socket_)) break;
    std::string frame = incoming_.substr(used + sizeof length, length);
    stage_ == Stage::open ? frames.push_back(std::move(frame)) : greet(frame);
  }
  incoming_.erase(0, used);
  return frames;
}

void Connection::greet(const std::string& frame) {
  if (stage_ == Stage::awaiting_challenge && !frame.empty()) {
    stage_ = Stage::awaiting_welcome;
    return write(conversation_.emplace(ticket_, frame).seal(std::to_string(own_rank_)));
  }
  if (std::optional<rendezvous::Gate::Entry> entry = gate_ ? gate_->admit(frame) : std::nullopt) {
    peer_ = std::stoi(entry->message);
    write(entry->conversation.seal(""));
  } else if (!conversation_ || !conversation_->unseal(frame)) {
    errno = EACCES;
    return end("the other end does not know the job's secret");
  }
  stage_ = Stage::open;
  for (const std::string& held : std::exchange(held_back_, {})) write(held);
}

}  // namespace paddle_dp
