#pragma once

#include <map>
#include <string>

#include "executor/state/changed_rows.h"
#include "executor/state/shipping.h"

// The tensors of a training state, as checkpoints see them. They say nothing of the strategy that has placed them.
namespace paddle_dp {

/// A tensor of the given `shape`, and this rank's slice of it. If that is whole, every rank has the same values.
struct StateTensor {
  static StateTensor replicated(const Tensor& values) { return {values.shape(), {{}, values.contiguous()}}; }

  /// What one of several ranks stores: its own slice, or an even piece of what all have. Empty if another stores it
  /// all.
  std::optional<SlicedValues> piece_of(int rank, int ranks) const;
  /// Smaller tensors are not cut, so that the headers stay short on many ranks.
  static constexpr int64_t smallest_cut_bytes = 64 << 10;

  Shape shape;
  SlicedValues own;
  /// Set for a matrix that is too large to copy. `own.values` then has no memory, and this fills `room` with the bytes
  /// of some of its rows, from row `first` on.
  std::function<void(int64_t first, const Tensor& room)> stream{};
  bool stream_is_finite = true;
  /// Set for a slice that there may be no memory to copy.
  bool is_saved_in_place = false;
  /// Set for a tensor of which a step changes few rows, or none. They are rows of `own.values`; but if that is whole
  /// and each rank updates some rows, they count within this rank's `updated` ones.
  ChangedRows* changes = nullptr;
  TensorSlice updated{};
  /// Set beside `stream` and `changes`: the same for a single row.
  std::function<void(int64_t row, std::byte* room)> stream_row{};
};

using StateTensors = std::map<std::string, StateTensor>;

/// By the names of the tensors that they want.
using Receivers = std::map<std::string, Receiver>;

/// The tensors of a checkpoint, which any number of ranks can read in any slices.
struct StoredTensors {
  struct Entry {
    DType dtype = float32;
    Shape shape;
    bool is_finite = true;
  };

  /// Those whose names start with `prefix`, named without it.
  StoredTensors below(const std::string& prefix) const;
  /// The same tensors, under the names that `rename` gives them.
  StoredTensors renamed(const std::function<std::string(const std::string&)>& rename) const;
  /// Collective: all of them, whole and on the CPU.
  NamedTensors read_whole() const;
  /// The same, but those that `defers` names take no memory. Each use of such a one is collective.
  NamedTensors read_or_defer(const std::function<bool(const std::string& name, const Shape&)>& defers) const;

  std::map<std::string, Entry> entries;
  /// Collective, with the same names on all ranks: passes each of those tensors to its receiver.
  std::function<void(const Receivers&)> read;
  /// Collective: passes each row of a matrix to `visit` on just one rank, a few megabytes at a time. All ranks get
  /// equally many calls, some without rows.
  std::function<void(const std::string& name, const std::function<void(const Tensor& rows)>& visit)> scan;
};

}  // namespace paddle_dp
