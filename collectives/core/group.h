#pragma once

#include <functional>
#include <memory>
#include <string>

#include "collectives/core/call.h"
#include "collectives/core/card_backend.h"
#include "collectives/core/formation.h"
#include "collectives/core/monitor.h"
#include "collectives/core/worker.h"
#include "collectives/shm/handover.h"

namespace paddle_dp {

/// What a `Communicator` stands for. It numbers the calls, keeps them in order, and routes each to a back end by the
/// device of its tensors.
class Group {
 public:
  /// Collective: connects the ranks.
  Group(const Topology& topology, JobContext job, const Introductions& introduce);
  ~Group();

  const Topology& topology() const { return monitor_->topology(); }
  const JobContext& job() const { return job_; }
  Monitor& monitor() const { return *monitor_; }
  std::string backend() const;
  bool overlaps() const;

  /// Runs `call` on this thread, after those that were started.
  void run(Call& call);
  Work start(Call call);
  Tensor allocate(const Shape& shape, DType dtype);

 private:
  void connect(const Topology& topology, const Introductions& introduce);
  void connect_cards();
  bool may_use_worker() const;
  bool goes_by_card(const Call& call) const {
    return card_ && call.output && call.output.device() == job_.options.device;
  }
  /// Runs `body` as this rank's part in the call `id`. Whatever it throws breaks the group.
  template <class Body>
  void take_part(const Fingerprint& id, const Body& body);
  void run_on_host(const Call& call);
  void compare_lengths(const Call& call);
  Event enqueue_on_card(const Call& call, std::vector<Tensor>& held);

  JobContext job_;
  std::unique_ptr<Handover> handover_;
  std::unique_ptr<Monitor> monitor_;
  std::unique_ptr<Backend> host_;  // Null in a world of one.
  std::unique_ptr<CardBackend> card_;
  uint32_t sequence_ = 0;
  Worker worker_;  // Last, so that started calls finish first.
};

}  // namespace paddle_dp
