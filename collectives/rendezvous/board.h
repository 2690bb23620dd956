#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collectives/rendezvous/rendezvous.pb.h"
#include "collectives/rendezvous/transport.h"

namespace paddle_dp::rendezvous {

/// A request that gets exactly one answer, after which the board forgets it.
class Caller {
 public:
  virtual ~Caller() = default;
  virtual const wire::Request& request() const = 0;
  virtual void answer(const wire::Reply& reply) = 0;
  virtual void refuse(const std::string& reason) = 0;
};

/// What the server knows: who has joined, what was stored, and who waits for what. For one thread at a time.
class Board {
 public:
  explicit Board(int size) : size_(size) {}

  void receive(Caller& caller);
  void rank_ended(int rank);

  /// Refuses the callers whose time is up, and returns when the next one's is.
  Deadline expire(Deadline now);

  /// Forgets all waiting callers and returns them.
  std::vector<Caller*> close();

 private:
  struct Wait {
    Deadline deadline;
    /// The values of the request's ranks before this index are there.
    int next = 0;
  };
  struct Topic {
    std::unordered_map<int, std::string> values;
    /// Each caller is listed under the one rank that it waits for next.
    std::multimap<int, Caller*> waiting;
  };

  void join(Caller& caller);
  void meet();
  void exchange(Caller& caller);
  void advance(Caller& caller, Topic& topic);
  Topic& topic_of(const Caller& caller);
  void release(Caller& caller);
  void give_up(Caller& caller, const std::string& why);
  void refuse_joiners(const std::string& reason);

  int size_;
  std::set<int> ended_;
  std::map<int, Caller*> joining_;
  /// Why an earlier attempt to meet failed. Ranks that come later are told the same.
  std::string failure_;
  std::map<std::pair<uint64_t, std::string>, Topic> topics_;
  std::unordered_map<Caller*, Wait> waits_;
  std::set<std::pair<Deadline, Caller*>> deadlines_;
};

}  // namespace paddle_dp::rendezvous
