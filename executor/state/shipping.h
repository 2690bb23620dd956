#pragma once

#include <functional>
#include <span>

#include <paddle_dp/communicator.h>

#include "executor/state/tensor_slice.h"

// Sends large state from each rank to all, a few megabytes at a time, so that a rank holds only what it keeps.
namespace paddle_dp {

/// A run of equal entries, such as elements or rows, that one rank has. All ranks describe it alike.
struct Shipment {
  int sender = 0;
  int64_t entries = 0, entry_bytes = 1;
  /// Called on the sender, for consecutive runs of entries: fills `bytes`, a uint8 tensor on the CPU.
  std::function<void(int64_t first, const Tensor& bytes)> load;
  /// Called on every rank with each of those runs.
  std::function<void(int64_t first, const Tensor& bytes)> unload;
};

/// Collective. The senders work at the same time, each through its own shipments in order. If a function throws on any
/// rank, all throw a `FileError` with its message.
void ship_to_all(const Communicator& world, std::span<const Shipment> shipments);

/// Collective: the same, but one shipment after the other, and only `receiver` unloads.
void ship_in_order(const Communicator& world, std::span<const Shipment> shipments, int receiver);

/// Is given a tensor piece by piece. The values are on the CPU, and are valid only during the call.
using Receiver = std::function<void(const SlicedValues& piece)>;

/// A receiver that keeps what lies in `target` of a tensor of the given `shape`.
Receiver keeping(const Shape& shape, SlicedValues target);

/// The shipment of one slice of a tensor of the given `shape`. Its `load` is left for the caller to set.
Shipment shipment_of(int sender, const Shape& shape, DType dtype, TensorSlice slice, Receiver receiver);

/// Collective: the `wanted` slice of a tensor of which each rank has its `own`, as a new tensor on `device`. Either
/// every rank has the whole tensor, or none has.
Tensor reslice(const Communicator& world, const Shape& shape, const SlicedValues& own, const TensorSlice& wanted,
               Device device);

}  // namespace paddle_dp
