#include "collectives/messages/switchboard.h"

#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {

Switchboard::Switchboard(int own_rank, Doors doors, std::string token)
    : own_rank_(own_rank), doors_(std::move(doors)), token_(std::move(token)) {
  if (listen(doors_.own.get(), SOMAXCONN) != 0) fail_with_errno("cannot listen for messages");
}

std::string Switchboard::ticket_of(int rank) const {
  return fmt::format("{:016x}{}", doors_.by_rank[rank].secret, token_);
}

void Switchboard::send(Route route, const std::string& frame) {
  if (!routes_.contains(route)) {
    const int peer = route.peer;
    routes_[route] = std::make_unique<Connection>(doors_.by_rank[peer].address, ticket_of(peer), own_rank_, peer);
  }
  routes_[route]->send(frame);
}

void Switchboard::send_to_all(const std::string& frame) {
  for (const auto& [route, connection] : routes_) connection->send(frame);
}

const std::string* Switchboard::ending_with(int peer) const {
  for (const bool is_sending : {true, false}) {
    const auto found = routes_.find({peer, is_sending});
    if (found != routes_.end() && !found->second->ending().empty()) return &found->second->ending();
  }
  return nullptr;
}

std::vector<pollfd> Switchboard::events() const {
  std::vector<pollfd> events{{.fd = doors_.own.get(), .events = POLLIN}};
  for (const auto& caller : callers_) events.push_back(caller->event());
  for (const auto& [route, connection] : routes_) {
    if (connection->ending().empty()) events.push_back(connection->event());
  }
  return events;
}

void Switchboard::admit_callers(const std::function<void(Route, const std::string&)>& take) {
  // Silent strangers must not use up this process's descriptors, so the oldest callers make room.
  const size_t most_callers = doors_.by_rank.size() + 256;
  FileDescriptor socket(accept4(doors_.own.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (!socket && (errno == EMFILE || errno == ENFILE)) fail_with_errno("cannot accept a rank's connection");
  if (socket && callers_.size() == most_callers) callers_.pop_front();
  if (socket) callers_.push_back(std::make_unique<Connection>(std::move(socket), ticket_of(own_rank_)));
  for (std::unique_ptr<Connection>& caller : callers_) {
    const std::vector<std::string> frames = caller->advance();
    const Route route{caller->peer(), false};
    if (route.peer >= 0) {
      routes_[route] = std::move(caller);
      for (const std::string& frame : frames) take(route, frame);
    } else if (!caller->ending().empty()) {
      log_warning("refused a connection that does not belong to this job");
      caller = nullptr;
    }
  }
  callers_.remove(nullptr);
}

void Switchboard::advance(const std::function<void(Route, const std::string&)>& take) {
  admit_callers(take);
  for (const auto& [route, connection] : routes_) {
    for (const std::string& frame : connection->advance()) take(route, frame);
  }
}

}  // namespace paddle_dp
