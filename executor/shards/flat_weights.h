#pragma once

#include <paddle_dp/collectives.h>

#include "executor/state/tensor_slice.h"
#include "runtime/base/range.h"

namespace paddle_dp {

/// How the ranks divide sharded parameters. There is one copy of the weights, or one on each host. The update and
/// its state are divided among all ranks in either case.
struct ShardGroups {
  /// Collective.
  static ShardGroups of(const Communicator& world, bool has_copy_on_each_host);

  /// In the order of their slices.
  Communicator all;
  /// The ranks that hold one copy together with this one.
  Communicator holders;
  /// The ranks that hold the same part of each copy. Their slices are next to each other, and make up that part.
  Communicator twins;
};

/// Some weights of one type, side by side in a buffer of which this rank holds a part. Where the holders are CPU
/// processes of one host, the parts lie in memory that all of them read.
class FlatWeights {
 public:
  struct Member {
    std::string name;
    Shape shape;
    /// Set for all members or for none: the slice that it lies in, if it must not be cut. Members are sorted by it.
    std::optional<int> owner{};
    int64_t start = 0;
  };
  /// The whole buffer, once `work` is done.
  struct Gathering {
    Tensor whole;
    Work work;
  };

  /// Collective. It sets the members' starts.
  FlatWeights(ShardGroups groups, std::vector<Member> members, DType dtype);

  const ShardGroups& groups() const { return groups_; }
  const Member& member(size_t index) const { return members_[index]; }
  DType dtype() const { return held_.dtype(); }
  /// Of the buffer, for each of `ShardGroups::all`.
  const Lengths& slices() const { return slices_; }
  /// Of the buffer, for each holder; and of this rank's part, for each twin.
  const Lengths& held_lengths() const { return held_lengths_; }
  Lengths slices_of_twins() const;

  /// A member's elements that this rank updates.
  TensorSlice own_slice(size_t index) const;
  Tensor own_values(size_t index) const { return part_in(held_, held_range_, own_range_, index); }
  /// The same elements of a vector that stands for this rank's slice of the buffer.
  Tensor part_of_slice(const Tensor& slice, size_t index) const {
    return part_in(slice, own_range_, own_range_, index);
  }
  /// Sets what this rank holds of a member. `values` gives any of its elements as a vector.
  void store(size_t index, const std::function<Tensor(Range)>& values) const;

  /// The whole buffer if it can be read where it lies, and otherwise undefined.
  const Tensor& readable() const { return readable_; }
  /// Collective.
  Gathering start_gathering(DType dtype) const;
  /// Collective, after an update: gives the twins this rank's slice.
  Work start_sharing_update() const;

 private:
  Range overlap(Range range, size_t index) const;
  Tensor part_in(const Tensor& values, Range of_values, Range wanted, size_t index) const;

  ShardGroups groups_;
  std::vector<Member> members_;
  Lengths slices_, held_lengths_;
  Range own_range_, held_range_;
  Tensor held_, readable_;
};

}  // namespace paddle_dp
