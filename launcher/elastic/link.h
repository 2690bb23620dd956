#pragma once

#include <poll.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collectives/rendezvous/network.h"
#include "runtime/base/file_descriptor.h"

namespace paddle_dp::launcher {

/// A listening socket that never blocks, or none if the port is taken. Port 0 is replaced by a free one.
FileDescriptor listen_at(rendezvous::Endpoint& where);

/// A TCP connection between two launchers that never blocks. Both ends prove the job's secret, as proof.h describes.
/// It is not gRPC's, because the protocol must tell a port that refuses from a host that is silent.
class Link {
 public:
  /// What both ends must have alike.
  struct Terms {
    std::string secret;
    /// In words.
    std::string job;
  };
  enum class State : uint8_t { connecting, greeting, open, closed, nobody_listens, turned_away };

  /// The terms must outlive the link.
  static Link dial(const rendezvous::Endpoint& where, const Terms& terms);
  /// Nothing if no caller is waiting.
  static std::optional<Link> accept(const FileDescriptor& listener, const Terms& terms);

  State state() const { return state_; }
  bool is_over() const { return state_ > State::open; }
  /// Why the listener has turned this caller away.
  const std::string& refusal() const { return refusal_; }
  /// This end's.
  std::string address() const;

  pollfd awaited() const;
  /// Reads and writes what it can, and returns the messages that have come whole.
  std::vector<std::string> pump();
  /// For an open link.
  void send(std::string_view message);
  void close(State why = State::closed);

 private:
  Link(FileDescriptor socket, const Terms& terms, State state)
      : socket_(std::move(socket)), terms_(&terms), state_(state) {}
  void finish_connecting();
  void write_frame(std::string_view frame);
  void flush();
  void greet_listener(const std::string& frame);
  void admit_caller(const std::string& frame);
  void turn_away(const std::string& reason);
  rendezvous::Owner owner_of_other_end() const;

  FileDescriptor socket_;
  const Terms* terms_;
  State state_;
  std::unique_ptr<rendezvous::Gate> gate_;  // The listener's.
  std::optional<rendezvous::Conversation> conversation_;
  std::string input_, output_, refusal_;
};

}  // namespace paddle_dp::launcher
