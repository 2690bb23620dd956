#include "collectives/core/call.h"

#include <xxhash.h>

#include "collectives/core/lengths.h"
#include "runtime/base/check.h"
#include "runtime/base/range.h"
#include "runtime/core/format.h"
#include "runtime/core/strides.h"

namespace paddle_dp {

void require_tensor(std::string_view name, const Tensor& tensor) {
  require(static_cast<bool>(tensor), "{}: the tensor is undefined; a rank without data passes one of length 0", name);
}

void require_alike(std::string_view name, const Tensor& input, const Tensor& output) {
  require_tensor(name, input);
  require_tensor(name, output);
  require(input.dtype() == output.dtype() && input.device() == output.device(),
          "{}: the input is {} and the output {}, but they need one type and one device", name, input, output);
}

void require_part(std::string_view name, const Tensor& part, const Tensor& whole, Slice slice) {
  require(part.bytes() == slice.bytes, "{}: this rank's part of {} has {} elements, which {} does not", name, whole,
          slice.bytes / size_of(whole.dtype()), part);
  require(part.address() == whole.data<std::byte>() + slice.offset || !overlap(part, whole),
          "{}: the part overlaps the whole, but is not this rank's own; own_part gives that", name);
}

void require_writable(std::string_view name, const Tensor& output) {
  require(!output || output.numel() == 0 || !repeats_elements(output),
          "{}: {} is a broadcast view, whose elements share memory; clone it first", name, output);
}

void require_root(std::string_view name, int root, int ranks) {
  require(root >= 0 && root < ranks, "{}: the root is {}, but the ranks are 0 to {}", name, root, ranks - 1);
}

// Strided tensors are copied before they are used, so their overlaps do no harm.
bool overlap(const Tensor& a, const Tensor& b) {
  const std::byte* first = std::max(a.data<std::byte>(), b.data<std::byte>());
  const std::byte* last = std::min(a.data<std::byte>() + a.bytes(), b.data<std::byte>() + b.bytes());
  return first < last && a.is_contiguous() && b.is_contiguous();
}

Reduction reduction_of(std::string_view name, DType dtype, ReduceOp op, int ranks) {
  using enum ReduceOp;
  require(op <= bitwise_xor, "{}: {} is no ReduceOp", name, static_cast<int>(op));
  require(!is_bitwise(op) || !is_floating(dtype), "{}: a bitwise op needs integers or bools, not {}", name, dtype);
  if (is_bitwise(op)) return {uint8, op};
  if (dtype == bool8 && op != mean) return {uint8, op == sum || op == max ? max : min};
  if (op != mean) return {dtype, op};
  require(is_floating(dtype), "{}: a mean needs a floating type, not {}; take the sum and divide it", name, dtype);
  return {dtype, ReduceOp::sum, static_cast<float>(ranks)};
}

Lengths even_lengths(int64_t total, int parts) {
  require(total >= 0 && parts > 0, "even_lengths: cannot cut {} into {} parts", total, parts);
  Lengths lengths(parts);
  for (int part = 0; part < parts; ++part) lengths[part] = Range{0, total}.share(part, parts).length;
  return lengths;
}

std::vector<Slice> slices_of(std::string_view name, const Tensor& whole, const Lengths& lengths, int ranks) {
  require(whole.rank() > 0, "{}: {} has no axis to cut into parts", name, whole);
  require(lengths.empty() || std::ssize(lengths) == ranks, "{}: {} lengths were given for {} ranks", name,
          lengths.size(), ranks);
  const int64_t rows = whole.shape()[0];
  const int64_t row_bytes = rows == 0 ? 0 : whole.bytes() / rows;
  std::vector<Slice> slices(ranks);
  int64_t taken = 0;
  int rank = 0;
  for (; rank < ranks; ++rank) {
    const int64_t length = lengths.empty() ? Range{0, rows}.share(rank, ranks).length : lengths[rank];
    if (length < 0 || length > rows - taken) break;
    slices[rank] = {taken * row_bytes, length * row_bytes};
    taken += length;
  }
  if (rank < ranks || taken < rows) {
    fail("{}: the lengths [{}] do not cut axis 0 of {} into parts", name, fmt::join(lengths, ", "), whole);
  }
  return slices;
}

std::vector<Slice> all_for(int owner, int64_t bytes, int ranks) {
  std::vector<Slice> slices(ranks);
  for (int rank = owner + 1; rank < ranks; ++rank) slices[rank].offset = bytes;
  slices[owner].bytes = bytes;
  return slices;
}

Tensor own_part(const Communicator& world, const Tensor& whole, const Lengths& lengths) {
  require_tensor("own_part", whole);
  slices_of("own_part", whole, lengths, world.size());
  const Lengths parts = lengths.empty() ? even_lengths(whole.size(0), world.size()) : lengths;
  return whole.slice(0, total_of(std::span(parts).first(world.rank())), parts[world.rank()]);
}

uint32_t hash_of(Slices slices) {
  const bool equal =
      std::all_of(slices.begin(), slices.end(), [&](Slice slice) { return slice.bytes == slices[0].bytes; });
  return equal ? 0 : static_cast<uint32_t>(XXH3_64bits(slices.data(), slices.size_bytes())) | 1U;
}

}  // namespace paddle_dp
