#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "collectives/messages/connection.h"
#include "collectives/messages/door.h"

namespace paddle_dp {

/// One rank's connections for point-to-point messages. A sender calls the receiver, so two ranks have up to two
/// connections, each for the messages in one direction and the answers to them. For one thread at a time.
class Switchboard {
 public:
  /// A connection, as this rank sees it.
  struct Route {
    int peer = 0;
    bool is_sending = false;
    auto operator<=>(const Route&) const = default;
  };

  /// Starts to listen.
  Switchboard(int own_rank, Doors doors, std::string token);

  /// A sending route is connected when it is first used.
  void send(Route route, const std::string& frame);
  /// Whether the route's frames have all been sent, with nothing left for `advance` to do.
  bool is_flushed(Route route) const { return routes_.at(route)->is_flushed(); }
  void send_to_all(const std::string& frame);
  /// Whether a connection with `peer` has ended, and why.
  const std::string* ending_with(int peer) const;

  /// What `advance` waits for. It must be called again soon if one of the descriptors is -1.
  std::vector<pollfd> events() const;
  /// Does what can be done now, and gives `take` the frames that have come.
  void advance(const std::function<void(Route, const std::string&)>& take);

 private:
  std::string ticket_of(int rank) const;
  void admit_callers(const std::function<void(Route, const std::string&)>& take);

  const int own_rank_;
  const Doors doors_;
  const std::string token_;
  std::list<std::unique_ptr<Connection>> callers_;  // Those that have yet to prove themselves, oldest first.
  std::map<Route, std::unique_ptr<Connection>> routes_;
};

}  // namespace paddle_dp
