#pragma once

#include <optional>
#include <vector>

#include <paddle_dp/collectives.h>
#include <paddle_dp/variable.h>

#include "imperative/optim/share.h"

namespace paddle_dp {

struct BucketOptions {
  enum class Sum {
    whole,          ///< Every rank gets all of each sum.
    sliced,         ///< Each rank gets one slice of each bucket.
    in_fixed_order  ///< As `whole`, in the tree of a reproducible run.
  };
  Sum sum = Sum::whole;
  int64_t bytes = 0;
  /// The narrower type that whole sums travel in, if any.
  std::optional<DType> wire_dtype{};
};

/// Keeps the dense gradients of some parameters side by side in buffers that the ranks share, and sums them there.
/// Buckets are summed in one order on all ranks, whenever each rank's gradients happen to be ready.
class Buckets {
 public:
  /// Collective. The parameters come in the order in which their gradients are expected, and keep those that they have.
  Buckets(const Communicator& world, const std::vector<Variable>& parameters, const BucketOptions& options);
  ~Buckets();
  Buckets(const Buckets&) = delete;
  Buckets& operator=(const Buckets&) = delete;

  /// Says that the next backward is the step's last. With `may_start`, it starts the sum of each bucket that it fills.
  void expect_last_backward(bool may_start);
  /// The places among the parameters of those that got a gradient in that backward, as they did.
  const std::vector<int64_t>& arrivals() const { return arrivals_; }
  /// Sums the remaining buckets, with zeros for gradients that this rank lacks, and waits for all.
  void finish();
  /// Waits for the sums that a dropped step has started, and starts no more.
  void abandon() noexcept;

  /// Calls `visit` with each parameter, and the elements of it that lie in this rank's slice.
  void for_each_share(const std::function<void(const Variable&, Share)>& visit) const;
  /// Collective, after sliced sums: gives every rank the whole of them.
  void gather_gradients() const;
  /// Collective: gives every rank the weights that each has in its slice. It may overwrite the gradients.
  void gather_weights() const;

 private:
  struct Member {
    Variable parameter;
    int64_t start = 0;  // In the bucket.
    Share own;
  };
  struct Bucket {
    Tensor buffer, wire;  // The two are one, unless the sums travel in another type.
    Lengths slices;
    Tensor own;  // This rank's slice of `wire`.
    std::vector<Member> members;
    size_t ready = 0;
  };

  void add_bucket(std::span<const Variable> parameters);
  void note_ready(size_t bucket);
  static void complete(const Bucket& bucket);
  void sum(const Bucket& bucket) const;

  Communicator world_;
  BucketOptions options_;
  std::vector<Bucket> buckets_;
  std::vector<HookHandle> hooks_;
  bool overlapping_ = false;
  bool in_last_backward_ = false;
  std::vector<int64_t> arrivals_;
  std::vector<Work> started_;  // For the first buckets.
};

}  // namespace paddle_dp
