#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "collectives/core/work.h"
#include "collectives/messages/pair_group.h"
#include "collectives/messages/switchboard.h"

namespace paddle_dp {

/// A group's point-to-point messages, by a rendezvous protocol. The sender *offers* a message: its tag, type and count,
/// and a small one's bytes too. The receiver keeps the offer until a receive matches it, compares the two, and answers.
/// Only then does a large message travel, in a `PairGroup`, so a message that nobody waits for holds up no other.
///
/// A thread of its own serves the connections, and fails what cannot end. Thread-safe.
class Messenger {
 public:
  /// `monitor` and `job` outlive it.
  Messenger(Monitor& monitor, const JobContext& job, GroupIdentity identity, Doors doors);
  /// Waits for the sends and for the matched receives, and cancels the other receives.
  ~Messenger();

  /// `kind` is `send` or `receive`. The arguments have been checked.
  void post(CallKind kind, const Tensor& tensor, int peer, int tag, std::shared_ptr<Completion> completion);
  bool is_idle();

 private:
  using Route = Switchboard::Route;

  struct Posted {
    Fingerprint call;
    Tensor tensor;
    int peer = 0;
    int tag = 0;
    std::shared_ptr<Completion> completion;
    bool is_matched = false;  // Its pair group ends it.
    Monitor::Wait wait;
    std::optional<Clock::time_point> peer_gone_since;
  };
  using Place = std::list<Posted>::iterator;

  /// The start of a frame.
  struct Header {
    enum class Kind : uint8_t { offer, taken, ready, contact, failure } kind;
    bool has_bytes = false;            // Of an offer: they follow.
    DeviceKind via = DeviceKind::cpu;  // The back end that this end can use, or in an answer that both will.
    int32_t number = 0;                // An offer's tag, or the rank that has caused a failure.
    Fingerprint send;
  };
  struct Offer {
    int sender = 0;
    Header header;
    std::string bytes;
  };

  // These need `mutex_`. What must not run under it, they leave in `afterwards_`.
  void tell(Route route, const Header& header, std::string_view rest = {});
  void hear(Route route, const std::string& frame);
  void match(Place receive, const Offer& offer);
  void carry(Place posted, DeviceKind via);
  PairGroup& pair_group(Route route, DeviceKind via);
  void finish(Place posted, const std::exception_ptr& error);
  /// A rank that has died, or the last other one to leave.
  std::optional<Departure> departure_that_ends_open_receives();
  std::optional<Failure> obstacle(Posted& posted);
  void supervise();
  void show_oldest();
  /// Runs `afterwards_`, and leaves `lock` unlocked.
  void unlock_and_finish(std::unique_lock<std::mutex>& lock);

  bool travels_with_offer(const Tensor& tensor, int receiver) const;
  void wake() const;
  void serve();

  Monitor& monitor_;
  const Topology& topology_;
  const JobContext& job_;
  const FileDescriptor bell_;
  std::mutex mutex_;  // Guards the rest.
  Activity activity_;
  Switchboard switchboard_;
  uint32_t sequence_ = 0;
  std::list<Posted> posted_;  // Oldest first, as are the offers.
  std::list<Offer> offers_;
  std::vector<std::function<void()>> afterwards_;
  bool has_spread_failure_ = false;
  bool is_ending_ = false;
  /// By sender, receiver and back end, so that all ranks end theirs in one order.
  std::map<std::tuple<int, int, DeviceKind>, std::unique_ptr<PairGroup>> pair_groups_;
  std::thread thread_;
};

}  // namespace paddle_dp
