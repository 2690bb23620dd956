#pragma once

#include <paddle_dp/collectives.h>

// Where all ranks are CPU processes of one host, they can hand each other data with no copy at all: each computes its
// part straight into memory that they have in common, and after a barrier reads what it needs where it lies.
// Write it past the cache: between cores that share none, taking back a line that a peer has read costs far more than
// a trip to memory.
namespace paddle_dp {

/// Whether the ranks have such memory.
bool has_common_room(const Communicator& world);

/// Collective, with the same arguments on all ranks: an uninitialised tensor on the world's device, which is the same
/// memory on all ranks if they have a common room. The next call ends its use.
Tensor take_room(const Communicator& world, const Shape& shape, DType dtype);

/// Collective, if the ranks have a common room: a zeroed tensor that is the same memory on all of them, for good.
Tensor allocate_in_common(const Communicator& world, const Shape& shape, DType dtype);

/// Copies a contiguous tensor into such a one, or into a part of it.
void write_to_room(const Communicator& world, const Tensor& part, const Tensor& source);

/// Collective: `all_gather` in place, for a tensor from `take_room` in which each rank has written its own part.
void share_room(const Communicator& world, const Tensor& whole, const Lengths& lengths);

}  // namespace paddle_dp
