#include "collectives/algorithms/common_room.h"

#include "collectives/core/group.h"
#include "collectives/shm/segment.h"
#include "collectives/shm/uncached_copy.h"

namespace paddle_dp {
namespace {

// The ranks' buffers of one allocation lie one after another, and together make the room.
Tensor room_around(const Tensor& own, const Shape& shape, DType dtype) {
  return Tensor::wrap(Segment::holding(own.address())->data(), shape, dtype, cpu, std::make_shared<Tensor>(own));
}

int64_t bytes_for_each(const Communicator& world, const Shape& shape, DType dtype) {
  return shape.numel() * size_of(dtype) / world.size() + 1;
}

}  // namespace

bool has_common_room(const Communicator& world) {
  return world.device().is_cpu() && world.size() > 1 && world.local_size() == world.size();
}

Tensor take_room(const Communicator& world, const Shape& shape, DType dtype) {
  if (!has_common_room(world)) return Tensor::empty(shape, dtype, world.device());
  Tensor& own = world.group().share_of_common_room;
  const int64_t each = bytes_for_each(world, shape, dtype);
  if (!own || own.numel() < each) own = world.allocate({each + each / 4}, uint8);
  barrier(world);  // No rank still reads what it held.
  return room_around(own, shape, dtype);
}

Tensor allocate_in_common(const Communicator& world, const Shape& shape, DType dtype) {
  return room_around(world.allocate({bytes_for_each(world, shape, dtype)}, uint8), shape, dtype);
}

void write_to_room(const Communicator& world, const Tensor& part, const Tensor& source) {
  if (!has_common_room(world)) return part.copy_from(source);
  copy_uncached(part.data<std::byte>(), source.data<std::byte>(), source.bytes());
}

void share_room(const Communicator& world, const Tensor& whole, const Lengths& lengths) {
  has_common_room(world) ? barrier(world) : all_gather(world, own_part(world, whole, lengths), whole, lengths);
}

}  // namespace paddle_dp
