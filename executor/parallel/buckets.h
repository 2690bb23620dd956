#pragma once

#include <vector>

#include <paddle_dp/collectives.h>
#include <paddle_dp/variable.h>

namespace paddle_dp {

/// Keeps the dense gradients of some parameters side by side in buffers that the ranks share, and sums them there.
/// Buckets are summed in one order on all ranks, whenever each rank's gradients happen to be ready.
class Buckets {
 public:
  /// Collective. The parameters come in the order of forward, so their gradients arrive roughly last to first.
  Buckets(const Communicator& world, const std::vector<Variable>& parameters, int64_t bucket_bytes);
  ~Buckets();
  Buckets(const Buckets&) = delete;
  Buckets& operator=(const Buckets&) = delete;

  /// Says that the next backward is the step's last, so that it may start the sum of each bucket that it completes.
  void expect_last_backward();
  /// Sums the remaining buckets, with zeros for gradients that this rank lacks, and waits for all.
  void finish(bool in_fixed_order);
  /// Waits for the sums that a dropped step has started, and starts no more.
  void abandon() noexcept;

 private:
  struct Bucket {
    Tensor buffer;
    std::vector<Variable> parameters;
    size_t ready = 0;
  };

  void add_bucket(std::vector<Variable> parameters);
  void note_ready(size_t bucket);
  const Tensor& completed_buffer(size_t bucket) const;

  Communicator world_;
  std::vector<Bucket> buckets_;
  std::vector<HookHandle> hooks_;
  bool overlapping_ = false;
  std::vector<Work> started_;  // For the first buckets.
};

}  // namespace paddle_dp
