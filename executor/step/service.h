#pragma once

#include <functional>

#include <paddle_dp/dtype.h>

namespace paddle_dp {

/// A collective that any rank may need at any point of a step, such as the gathering of one block's weights. A rank
/// that is elsewhere can always take part, so ranks need not reach it together; see `StepExchange`.
class Service {
 public:
  using StandIn = std::function<void(DType)>;

  /// `id` is the same on all ranks, and no other service's. Of several that ranks wait for, the highest `urgency` goes
  /// first. `stand_in` takes part on behalf of `rank` when that has not asked.
  Service(uint64_t id, int rank, int64_t urgency, StandIn stand_in);
  ~Service();
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;

  /// Throws if that rank has no such service.
  static void stand_in_for(uint64_t id, int rank, DType dtype);

  uint64_t id() const { return id_; }
  int rank() const { return rank_; }
  int64_t urgency() const { return urgency_; }

 private:
  uint64_t id_;
  int rank_;
  int64_t urgency_;
  StandIn stand_in_;
};

/// An id made of those of its owners.
uint64_t service_id(std::initializer_list<uint64_t> owners);

}  // namespace paddle_dp
