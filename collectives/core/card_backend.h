#pragma once

#include <functional>
#include <memory>
#include <string>

#include "collectives/core/backend.h"
#include "collectives/core/monitor.h"

namespace paddle_dp {

/// The collectives of one kind of card, such as NCCL's. Without one, tensors on cards are staged through the host.
///
/// Its operations get addresses on the card, and only enqueue work. They are called in the order of the calls, by the
/// thread that makes the call: `begin`, which holds the back end's stream until the compute stream's work so far is
/// done, then one operation other than `barrier`, then `end` and `watch`. The group compares fingerprints on the host
/// meanwhile, and lets the compute stream wait for the result only once they agree. It also holds the tensors until
/// then.
class CardBackend : public Backend {
 public:
  /// For `Communicator::backend`.
  virtual std::string name() const = 0;
  /// An event that happens when the enqueued work is done, or has been aborted.
  virtual Event end() = 0;
  /// Has the back end's thread watch that `done`, which follows the work of `call`, happens in time.
  virtual void watch(const Fingerprint& call, const Event& done) = 0;
};

struct CardSetup {
  Device device;
  /// Has the rank and the size, and outlives the back end. So that no stream waits for ever, a thread of the back end
  /// aborts its work once `failure()` has a value, or `departure()` or `timeout()` says that it cannot end; and it
  /// passes its own failures to `report`.
  Monitor& monitor;
  /// Collective, during set-up only: overwrites these host bytes with those of rank 0.
  std::function<void(std::span<std::byte>)> broadcast;
};

using CardBackendFactory = std::function<std::unique_ptr<CardBackend>(const CardSetup&)>;

/// Every group of two or more ranks that is formed later with a `device()` of this kind calls `factory` on each rank,
/// and sends the tensors on that device to the result. An empty `factory` withdraws it. Not thread-safe.
void register_card_backend(DeviceKind kind, CardBackendFactory factory);
bool has_card_backend(DeviceKind kind);

}  // namespace paddle_dp
