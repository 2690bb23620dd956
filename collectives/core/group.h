#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "collectives/core/call.h"
#include "collectives/core/card_backend.h"
#include "collectives/core/formation.h"
#include "collectives/core/monitor.h"
#include "collectives/core/work.h"
#include "collectives/core/worker.h"
#include "collectives/messages/door.h"
#include "collectives/shm/handover.h"

namespace paddle_dp {

class Messenger;

/// What a `Communicator` stands for. It numbers the calls, keeps them in order, and routes each to a back end by the
/// device of its tensors.
class Group : public std::enable_shared_from_this<Group> {
 public:
  /// Collective: connects the ranks.
  Group(const Topology& topology, JobContext job, const Introductions& introduce, GroupIdentity identity);
  ~Group();

  const Topology& topology() const { return monitor_->topology(); }
  const JobContext& job() const { return job_; }
  Monitor& monitor() const { return *monitor_; }
  const GroupIdentity& identity() const { return activity_.identity(); }
  /// How many calls have been made.
  uint32_t sequence() const { return sequence_; }
  std::string backend() const;
  bool overlaps() const;

  /// Runs `call` on this thread, after those that were started.
  void run(Call& call);
  Work start(Call call);
  Tensor allocate(const Shape& shape, DType dtype);
  /// For point-to-point messages. It starts with the first one. Any thread may call.
  Messenger& messenger();
  /// For a call that is about to start.
  std::shared_ptr<Completion> new_completion();
  /// Whether this process is a child of the one that formed the group, and so has none of its threads.
  bool is_inherited() const;
  /// Throws in such a process, and inside a callback.
  void require_caller() const;

  /// Notes that `part` has been split from this group.
  void adopt(Group& part);
  /// Breaks this group and all that descend from it. Any thread may call.
  void abort(const std::string& reason);

  Tensor share_of_common_room;  ///< Kept for `take_room`.

 private:
  /// How many times this process and its ancestors have been forked.
  static int forks_so_far();
  void connect(const Topology& topology, const Introductions& introduce);
  void connect_cards();
  void exchange_doors();
  bool may_use_worker() const;
  bool goes_by_card(const Call& call) const {
    return card_ && call.output && !is_bitwise(call.reduction.op) && call.output.device() == job_.options.device;
  }
  void await_started_calls() const;
  /// Runs `body` as this rank's part, of `bytes`, in the call `id`. Whatever it throws breaks the group.
  template <class Body>
  void take_part(const Fingerprint& id, int64_t bytes, const Body& body);
  void report_own_failure(const std::exception& error) const;
  /// Numbers `call`, and starts the host's part. Of a call that goes by the card, that only compares the ranks' calls.
  std::shared_ptr<Completion> start_on_host(Call& call);
  void run_on_host(const Call& call);
  void compare_lengths(const Call& call);
  /// Only queues work on streams: it queries no event, and does not wait for the card.
  Event enqueue_on_card(const Call& call, std::vector<Tensor>& held);

  JobContext job_;
  Activity activity_;
  std::vector<std::weak_ptr<Group>> ancestors_;
  std::mutex descendants_mutex_;
  std::vector<std::weak_ptr<Group>> descendants_;
  std::unique_ptr<Handover> handover_;
  std::unique_ptr<Monitor> monitor_;
  std::unique_ptr<Backend> host_;  // Null in a world of one.
  std::unique_ptr<CardBackend> card_;
  uint32_t sequence_ = 0;
  const int forks_ = forks_so_far();
  std::shared_ptr<Completion> last_started_;
  Doors doors_;
  std::once_flag messenger_started_;
  std::shared_ptr<Messenger> messenger_;
  Worker worker_;  // Last, so that started calls finish first.
};

}  // namespace paddle_dp
