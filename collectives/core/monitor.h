#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "collectives/core/activity.h"
#include "collectives/core/message.h"
#include "collectives/core/topology.h"
#include "collectives/shm/segment.h"
#include "runtime/base/settings.h"

namespace paddle_dp {

struct Failure {
  int peer = 0;  ///< The rank that caused it.
  std::string cause;
};

/// How far a rank has come: `2n - 1` while it is in call `n`, and `2n` after it.
struct Position {
  int rank = 0;
  int64_t progress = 0;
  /// It has lately been waiting for a peer. So of the ranks in a call that does not end, it is not the cause.
  bool is_waiting = false;

  bool is_behind(const Position& other) const {
    return std::pair(progress, is_waiting) < std::pair(other.progress, other.is_waiting);
  }
};

/// A rank that will make no more calls.
struct Departure {
  Position position;
  bool orderly = false;  ///< It gave up its communicator. Otherwise its process ended.
};

/// Turns a dead, gone, stuck or disagreeing rank into an error that names it.
///
/// The ranks of a host post their progress on a board in shared memory, and each holds a file lock that the kernel
/// drops when its process ends. The first failure is kept there, and every later wait and call throws it.
class Monitor {
 public:
  /// One wait for peers, for as long as nothing arrives.
  struct Wait {
    Clock::time_point since = Clock::now();
    int warnings = 0;
  };

  /// How often a waiter calls `check`.
  static constexpr std::chrono::milliseconds interval{50};

  static int64_t board_bytes(int local_size);

  /// No rank of the host may wait for another until all have been constructed.
  Monitor(Topology topology, std::shared_ptr<Segment> board, Activity& activity, const CommunicatorOptions& options);
  ~Monitor() { leave(); }
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;

  const Topology& topology() const { return topology_; }
  Seconds timeout() const { return timeout_; }

  // For the thread that runs the calls.

  /// Throws if the group is broken.
  void begin(const Fingerprint& call);
  void end();
  /// Warns of a stall, and throws if the wait cannot end or has lasted too long. It blames `awaited` unless a rank is
  /// known not to have reached the call, or to be in it without waiting for anyone.
  void check(Wait& wait, int awaited);
  /// Breaks the group, and throws its first failure.
  [[noreturn]] void raise(const Failure& failure);
  [[noreturn]] void raise_disagreement(int rank, const Fingerprint& call, int peer, const Fingerprint& peer_call);

  // For any thread.

  /// Breaks the group, unless it is broken already.
  void report(const Failure& failure);
  std::optional<Failure> failure() const;
  /// Breaks the group, and describes its first failure as that of `call`.
  CommunicationError error_in(const Fingerprint& call, const Failure& failure);
  /// Breaks the group if the program wants its waits interrupted.
  void heed_interruption();
  /// Warns if `call` has long been waiting for `awaited`, such as "rank 3". Past the timeout, returns what to say.
  std::optional<std::string> overdue(Wait& wait, const Fingerprint& call, const std::string& awaited) const;
  /// Of `rank`, if it is on this host. Of the other hosts' ranks, only the earliest departure is known.
  std::optional<Departure> departure_of(int rank) const;
  /// Of the ranks that are known to be gone, on any host, the one that went earliest.
  std::optional<Departure> departure() const;
  void leave();
  /// This rank's, as in `Position`.
  int64_t progress() const;
  /// This host's rank that has come least far; and of those that are gone, the one that went earliest.
  Position slowest_here() const;
  std::optional<Departure> departure_here() const;
  /// Posts the same for the other hosts.
  void post_slowest(Position position);
  void post_departure(Departure departure);

 private:
  struct Board;
  struct Seat;

  Seat& seat(int local_rank) const;
  int blame(int awaited) const;

  Topology topology_;
  std::shared_ptr<Segment> segment_;
  Board* board_;
  Activity& activity_;
  Seconds timeout_;
  Seconds stall_warning_;
  std::function<bool()> is_interrupted_;
  Fingerprint call_;
  int64_t progress_ = 0;
};

}  // namespace paddle_dp
