#include "executor/state/shipping.h"

#include <deque>

#include <paddle_dp/collectives.h>

#include "collectives/core/lengths.h"
#include "executor/state/agreement.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// Some entries of a shipment.
struct Parcel {
  const Shipment* shipment;
  int64_t first, count;

  int64_t bytes() const { return count * shipment->entry_bytes; }
  // Rounded up, so that the next parcel is aligned.
  int64_t room() const { return (bytes() + 63) / 64 * 64; }
};

// Moves about `bytes` from the front of a sender's queue into `round`. Returns the room that they take.
int64_t take_parcels(std::deque<Parcel>& queue, int64_t bytes, std::vector<Parcel>& round) {
  int64_t room = 0;
  while (!queue.empty() && room < bytes) {
    Parcel& rest = queue.front();
    const int64_t count = std::min((bytes - room) / rest.shipment->entry_bytes + 1, rest.count);
    room += round.emplace_back(Parcel{rest.shipment, rest.first, count}).room();
    rest = {rest.shipment, rest.first + count, rest.count - count};
    if (rest.count == 0) queue.pop_front();
  }
  return room;
}

Tensor as_type(const Tensor& bytes, DType dtype) {
  return Tensor::wrap(bytes.address(), {bytes.numel() / size_of(dtype)}, dtype);
}

}  // namespace

void ship_to_all(const Communicator& world, std::span<const Shipment> shipments) {
  std::vector<std::deque<Parcel>> queues(world.size());
  for (const Shipment& shipment : shipments) {
    if (shipment.entries * shipment.entry_bytes > 0)
      queues[shipment.sender].push_back({&shipment, 0, shipment.entries});
  }
  const int64_t bytes_each = std::max((4 << 20) / world.size(), 64 << 10);
  std::exception_ptr failure;  // A rank that has failed still takes part in every round, so that none waits for it.
  while (!std::ranges::all_of(queues, &std::deque<Parcel>::empty)) {
    std::vector<Parcel> round;
    Lengths lengths;
    for (std::deque<Parcel>& queue : queues) lengths.push_back(take_parcels(queue, bytes_each, round));
    const Tensor room = Tensor::empty({total_of(lengths)}, uint8);
    const auto for_each_parcel = [&](const auto& visit) {
      try {
        int64_t at = 0;
        for (size_t i = 0; i < round.size() && !failure; at += round[i++].room())
          visit(*round[i].shipment, round[i].first, room.slice(0, at, round[i].bytes()));
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
    };
    for_each_parcel([&](const Shipment& shipment, int64_t first, const Tensor& bytes) {
      if (shipment.sender == world.rank()) shipment.load(first, bytes);
    });
    all_gather(world, own_part(world, room, lengths), room, lengths);
    for_each_parcel(
        [](const Shipment& shipment, int64_t first, const Tensor& bytes) { shipment.unload(first, bytes); });
  }
  all_or_none(world, [&] {
    if (failure) std::rethrow_exception(failure);
  });
}

void ship_in_order(const Communicator& world, std::span<const Shipment> shipments, int receiver) {
  for (const Shipment& shipment : shipments) {
    const bool sends = world.rank() == shipment.sender, receives = world.rank() == receiver;
    const int64_t at_a_time = (4 << 20) / shipment.entry_bytes + 1;
    for (int64_t first = 0; first < shipment.entries; first += at_a_time) {
      const int64_t bytes = std::min(at_a_time, shipment.entries - first) * shipment.entry_bytes;
      Lengths sent(world.size()), received(world.size());
      const Tensor parcel = Tensor::empty({sent[receiver] = sends ? bytes : 0}, uint8);
      const Tensor room = Tensor::empty({received[shipment.sender] = receives ? bytes : 0}, uint8);
      if (sends) shipment.load(first, parcel);
      all_to_all(world, parcel, room, sent, received);
      all_or_none(world, [&] {
        if (receives) shipment.unload(first, room);
      });
    }
  }
}

Receiver keeping(const Shape& shape, SlicedValues target) {
  return [shape, target = std::move(target)](const SlicedValues& piece) { copy_overlap(shape, piece, target); };
}

Shipment shipment_of(int sender, const Shape& shape, DType dtype, TensorSlice slice, Receiver receiver) {
  if (slice.is_whole()) slice = TensorSlice::elements(0, shape.numel());
  const int64_t entry_bytes = slice.shape_in(shape).with(0, 1).numel() * size_of(dtype);
  const auto unload = [=, receiver = std::move(receiver)](int64_t first, const Tensor& bytes) {
    receiver({{slice.kind, slice.first + first * slice.step, bytes.numel() / entry_bytes, slice.step},
              as_type(bytes, dtype)});
  };
  return {.sender = sender, .entries = slice.count, .entry_bytes = entry_bytes, .unload = unload};
}

Tensor reslice(const Communicator& world, const Shape& shape, const SlicedValues& own, const TensorSlice& wanted,
               Device device) {
  const DType dtype = own.values.dtype();
  const SlicedValues result{wanted, Tensor::empty(wanted.shape_in(shape), dtype, device)};
  if (own.slice.is_whole()) {
    result.values.copy_from(wanted.of(own.values));
    return result.values;
  }
  std::vector<Shipment> shipments;
  int64_t elements = 0;
  for (const TensorSlice& slice : value_of_each_rank(world, own.slice)) {
    shipments.push_back(shipment_of(static_cast<int>(shipments.size()), shape, dtype, slice, keeping(shape, result)));
    elements += slice.shape_in(shape).numel();
  }
  require(elements == shape.numel(),
          "this optimizer's state is spread over other ranks than these; carry it over in a checkpoint");
  shipments[world.rank()].load = [&](int64_t first, const Tensor& bytes) {
    const Tensor room = as_type(bytes, dtype);
    const int64_t start = first * own.values.shape().with(0, 1).numel();
    room.copy_from(TensorSlice::elements(start, room.numel()).of(own.values));
  };
  ship_to_all(world, shipments);
  return result.values;
}

}  // namespace paddle_dp
