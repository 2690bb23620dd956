#pragma once

#include "executor/sync/parameter_sync.h"
#include "executor/sync/reducer.h"

namespace paddle_dp {

/// Keeps the dense gradients of some parameters side by side in one buffer, so that one collective sums them all.
/// Backward writes the gradients straight into it. The `BucketQueue` decides when it is summed.
class Bucket {
 public:
  enum class Sum : uint8_t {
    all_reduce,     ///< Every rank gets all of the sums.
    reduce_scatter  ///< Each rank gets one slice of the buffer. The bucket sets each member's `slice` to match.
  };

  /// Collective. The members have one type, and either all have an owner or none has.
  Bucket(const SyncContext& context, ParameterSync::Members members, Sum sum);
  ~Bucket();
  Bucket(const Bucket&) = delete;
  Bucket& operator=(const Bucket&) = delete;

  /// Collective: puts `members`, in their order, into buckets of up to the plan's size.
  static std::vector<std::unique_ptr<Bucket>> fill(const SyncContext& context, const ParameterSync::Members& members,
                                                   Sum sum);

  /// As in `ParameterSync`.
  void end_group();
  /// Collective, after the queue has finished: sets each member's `step.sum`, with `whole` as in
  /// `ParameterSync::reduce`.
  void hand_out_sums(bool whole);
  /// Collective, after a reduce-scatter: all-gathers the weights that each rank has updated. It may overwrite the sums.
  void gather_weights();
  /// Collective, for a bucket in `BucketQueue::gathered_early`: starts that all-gather, which `gather_weights` ends.
  void start_gathering_weights();

  ParameterSync::Members members() const;

 private:
  friend class BucketQueue;
  struct Place {
    SyncedParameter* member;
    int64_t start;
  };

  static Tensor view(const Tensor& buffer, const Place& place);
  void cut_into_slices(int64_t length);
  int64_t slice_start(int rank) const;
  void gather_weights_in_common_room() const;
  // `part` stands for the buffer's elements from `start` on. These copy the weights that belong there to and from it.
  void write_weights(int64_t start, const Tensor& part) const;
  void read_weights(int64_t start, const Tensor& part) const;
  void pair_with_weights(int64_t start, const Tensor& part, const auto& action) const;
  void direct_gradients();
  // Hands the current group's gradients to the reducer, unless that has been done early.
  void seal();
  void reset();

  const SyncContext& context_;
  std::vector<Place> places_;
  int64_t position_ = 0;  // That of its last member.
  Lengths slices_;
  std::unique_ptr<Reducer> reducer_;
  Tensor input_, sums_;
  std::optional<Work> gathering_;
  std::vector<HookHandle> hooks_;
  size_t ready_ = 0;  // Members whose gradients the last backward has finished.
  bool is_sealed_ = false;
};

/// Starts the sums of all buckets in one order on all ranks, whenever each rank's gradients happen to be ready.
class BucketQueue {
 public:
  /// Lets the next backward, which must be this rank's last in the step, start the sum of each bucket that it fills.
  void overlap_next_backward() { is_overlapping_ = true; }
  /// Collective: starts the remaining sums, and waits for all.
  void finish();
  /// The buckets whose weights can travel while later ones are updated, in one order on all ranks.
  std::vector<Bucket*> gathered_early() const;
  /// Gets ready for the next step. It waits for the sums that a dropped step has started.
  void reset() noexcept;

 private:
  friend class Bucket;
  void note_gradient(Bucket& bucket, SyncedParameter& member);

  std::vector<Bucket*> buckets_;  // By position.
  size_t started_ = 0;
  int64_t arrivals_ = 0;
  bool is_overlapping_ = false;
};

}  // namespace paddle_dp
