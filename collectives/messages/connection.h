#pragma once

#include <poll.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "collectives/core/message.h"
#include "collectives/rendezvous/network.h"
#include "collectives/rendezvous/proof.h"

namespace paddle_dp {

/// A TCP connection between two ranks, which carries frames and never blocks. Before the first frame, both ends prove
/// that they know the ticket, as in proof.h. For one thread at a time.
class Connection {
 public:
  /// The end of `own_rank`, which calls `peer`. It keeps trying while nobody listens at `address`.
  Connection(rendezvous::SocketAddress address, std::string ticket, int own_rank, int peer);
  /// The end that has accepted a call.
  Connection(FileDescriptor socket, const std::string& ticket);

  /// -1 until a caller has proved itself.
  int peer() const { return peer_; }
  /// Why it has ended; empty while it has not.
  const std::string& ending() const { return ending_; }
  bool is_flushed() const { return stage_ == Stage::open && outgoing_.empty(); }
  /// What `advance` waits for. The descriptor is -1 between two tries to call.
  pollfd event() const;

  /// Queues `frame`, and sends what the socket takes now.
  void send(const std::string& frame);
  /// Does what can be done now, and returns the frames that have come.
  std::vector<std::string> advance();

 private:
  enum class Stage : uint8_t { calling, awaiting_challenge, awaiting_claim, awaiting_welcome, open };

  void call();
  void write(const std::string& frame);
  void flush();
  void read();
  void greet(const std::string& frame);
  void end(std::string why);

  Stage stage_;
  FileDescriptor socket_;
  int peer_ = -1;
  std::string ending_;
  std::string incoming_;
  std::deque<std::string> outgoing_;
  size_t written_ = 0;  // Of the first of those.

  std::optional<rendezvous::Gate> gate_;  // The rest are the caller's.
  rendezvous::SocketAddress address_;
  std::string ticket_;
  int own_rank_ = 0;
  std::optional<rendezvous::Conversation> conversation_;
  std::vector<std::string> held_back_;  // Until the other end has proved itself.
  Clock::time_point began_ = Clock::now();
  Clock::time_point next_try_;
};

}  // namespace paddle_dp
