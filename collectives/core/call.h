#pragma once

#include <string_view>
#include <vector>

#include "collectives/core/backend.h"

namespace paddle_dp {

/// A dense collective whose arguments have been checked, ready for any back end.
struct Call {
  /// Picks the operation of the back end. It gets contiguous tensors in memory that the back end can reach.
  using Perform = void (*)(Backend& backend, const Call& call, std::byte* input, std::byte* output);

  Fingerprint id;
  Perform perform = nullptr;
  Tensor output;  ///< Undefined in a barrier.
  Tensor input;   ///< Undefined if `output` is the input too.
  Reduction reduction;
  std::vector<Slice> input_slices;
  std::vector<Slice> output_slices;
};

/// The `perform` of a call that is an all-to-all of its slices.
void perform_all_to_all(Backend& backend, const Call& call, std::byte* input, std::byte* output);

/// The calls that `all_reduce` and `reduce_scatter` make.
Call all_reduce_call(const Communicator& world, const Tensor& tensor, ReduceOp op);
Call reduce_scatter_call(const Communicator& world, const Tensor& whole, const Tensor& part, ReduceOp op,
                         const Lengths& lengths);

// The checks that the collectives share. `name` is the collective's, and they throw `InvalidArgument`.

void require_tensor(std::string_view name, const Tensor& tensor);
/// Both are defined, of one type, and on one device.
void require_alike(std::string_view name, const Tensor& input, const Tensor& output);
/// `part` is as large as the `slice` of `whole`, and is either that slice or apart from `whole`.
void require_part(std::string_view name, const Tensor& part, const Tensor& whole, Slice slice);
void require_writable(std::string_view name, const Tensor& output);
void require_root(std::string_view name, int root, int ranks);
bool overlap(const Tensor& a, const Tensor& b);

Reduction reduction_of(std::string_view name, DType dtype, ReduceOp op, int ranks);
/// Where the parts that `lengths` describes lie in a contiguous `whole`.
std::vector<Slice> slices_of(std::string_view name, const Tensor& whole, const Lengths& lengths, int ranks);
/// Slices in which `owner` has `bytes`, and the other ranks nothing.
std::vector<Slice> all_for(int owner, int64_t bytes, int ranks);
/// A tensor like `model` without elements, for a rank that sends or receives nothing.
inline Tensor nothing_like(const Tensor& model) { return Tensor::wrap(nullptr, {0}, model.dtype(), model.device()); }
/// For `Fingerprint::lengths`. It is 0 for slices of one size.
uint32_t hash_of(Slices slices);

/// Every rank's `bytes` at `own`, in the order of the ranks, as the call `id`.
void all_gather_bytes(const Communicator& world, const Fingerprint& id, const void* own, int64_t bytes, void* all);

template <class Plain>
std::vector<Plain> all_gather_values(const Communicator& world, const Fingerprint& id, const Plain& own) {
  static_assert(std::is_trivially_copyable_v<Plain>);
  std::vector<Plain> all(world.size());
  all_gather_bytes(world, id, &own, sizeof own, all.data());
  return all;
}

}  // namespace paddle_dp
