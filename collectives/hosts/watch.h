#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "collectives/core/monitor.h"

namespace paddle_dp {

/// Joins the monitors of a group's hosts, because no engine reliably reports a dead or stuck peer.
///
/// A thread on each leader sends its host's status to rank 0, which answers with that of the whole group. A leader
/// sends no routine status while its last is unanswered, so nothing piles up at a stopped process.
class Watch {
 public:
  /// `sockets` are a `Star`'s. The thread calls `on_tick` every `Monitor::interval`.
  Watch(Monitor& monitor, std::vector<FileDescriptor> sockets, std::function<void()> on_tick);
  /// Leaves the group, and stays until the others have finished this rank's last call: closing an engine's connections
  /// can drop bytes that are still on their way.
  ~Watch();

 private:
  struct Status {
    Position slowest{.progress = INT64_MAX};
    std::optional<Departure> departure;
    std::optional<Failure> failure;

    void add(const Status& other);
    std::string pack() const;
    static Status unpack(const std::string& packed);
  };
  /// A socket that a forked child does not keep open, where it would hide this process's death.
  class OwnSocket;
  struct Peer {
    int leader = 0;
    std::shared_ptr<OwnSocket> socket;  // Null once it is lost.
    Status status;
    std::string last_sent;
    Clock::time_point heard = Clock::now();  // Or when the connection was lost.
    bool has_spoken = true;                  // Since it was last sent something.
    int send_error = 0;
  };

  void serve();
  Status tick();
  void listen_to_peers();
  void lose(Peer& peer, int error);
  Status status_of(const Peer& peer) const;
  void tell(Peer& peer, const std::string& status, bool is_urgent) const;

  Monitor& monitor_;
  const bool is_hub_;
  std::vector<Peer> peers_;
  std::function<void()> on_tick_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool leaving_ = false;
  std::thread thread_;
};

}  // namespace paddle_dp
