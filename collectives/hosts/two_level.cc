#include "collectives/hosts/two_level.h"

#include <algorithm>
#include <bit>

namespace paddle_dp {
namespace {

Tensor scratch_bytes(int64_t bytes) { return Tensor::empty({bytes}, uint8); }

// `count` slices, one after another.
template <class BytesOf>
std::vector<Slice> consecutive_slices(int count, const BytesOf& bytes_of) {
  std::vector<Slice> slices(count);
  for (int i = 0; i < count; ++i) slices[i] = {i == 0 ? 0 : slices[i - 1].offset + slices[i - 1].bytes, bytes_of(i)};
  return slices;
}

}  // namespace

void TwoLevelBackend::begin(const Fingerprint& call) {
  local_->begin(call);
  if (rail_) rail_->begin(call);
}

void TwoLevelBackend::barrier() {
  local_->barrier();
  if (leads()) rail_->barrier();
  local_->barrier();
}

void TwoLevelBackend::broadcast(std::byte* data, int64_t bytes, int root) {
  const std::vector<int>& here = topology_.local_ranks();
  const bool root_is_here = topology_.host_of[root] == topology_.host();
  const auto local_root = static_cast<int>(std::find(here.begin(), here.end(), root) - here.begin());
  root_is_here ? local_->broadcast(data, bytes, local_root) : local_->barrier();
  if (leads()) rail_->broadcast(data, bytes, topology_.host_of[root]);
  root_is_here ? local_->barrier() : local_->broadcast(data, bytes, 0);
}

void TwoLevelBackend::all_reduce(std::byte* data, int64_t bytes, Reduction reduction) {
  if (const int rails = rails_for(bytes); rails > 1) return all_reduce_striped(data, bytes, reduction, rails);
  const Reduction rest = reduce_to_leader(data, data, bytes, reduction);
  if (leads()) rail_->all_reduce(data, bytes, rest);
  local_->broadcast(data, bytes, 0);
}

void TwoLevelBackend::reduce_scatter(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction) {
  if (const int rails = rails_for(total_bytes(slices)); rails > 1)
    return reduce_scatter_striped(whole, slices, part, reduction, rails);
  const Tensor sums = scratch_bytes(leads() ? total_bytes(slices) : 0);
  const Reduction rest = reduce_to_leader(whole, sums.data<std::byte>(), total_bytes(slices), reduction);
  if (leads()) rail_->reduce_scatter(sums.data<std::byte>(), holdings_of(slices), rest);
  local_->all_to_all(sums.data<std::byte>(), leads() ? local_slices(slices) : all_for_leader(0), part,
                     all_for_leader(slices[topology_.rank].bytes));
}

void TwoLevelBackend::all_gather(const std::byte* part, std::byte* whole, Slices slices) {
  local_->all_gather(part, whole, local_slices(slices));
  if (const int rails = rails_for(total_bytes(slices)); rails > 1) return all_gather_striped(whole, slices, rails);
  if (leads()) rail_->all_gather(whole, holdings_of(slices));
  local_->broadcast(whole, total_bytes(slices), 0);
}

void TwoLevelBackend::all_to_all(const std::byte* input, Slices sent, std::byte* output, Slices received) {
  const auto is_consecutive = [](const Topology::Host& host) {
    return host.ranks.back() - host.ranks.front() < std::ssize(host.ranks);
  };
  if (topology_.local_size() == 1 && std::ranges::all_of(topology_.hosts, is_consecutive))
    return exchange_unpacked(input, sent, output, received);

  // For each local rank, what it sends to each rank and then what it receives from each.
  const int size = topology_.size();
  const int here = topology_.local_size();
  std::vector<Slice> tables(2 * size * here);
  Slice* own = &tables[2 * size * topology_.local_rank];
  std::copy(received.begin(), received.end(), std::copy(sent.begin(), sent.end(), own));
  local_->all_gather(reinterpret_cast<std::byte*>(own), reinterpret_cast<std::byte*>(tables.data()),
                     consecutive_slices(here, [&](int) { return 2 * size * int64_t{sizeof(Slice)}; }));

  const auto at_leader = [&](int side) {
    return consecutive_slices(here, [&](int local) {
      return leads() ? total_bytes(Slices(tables).subspan((2 * local + side) * size, size)) : 0;
    });
  };
  const std::vector<Slice> input_slices = at_leader(0);
  const std::vector<Slice> output_slices = at_leader(1);
  const Tensor inputs = scratch_bytes(total_bytes(input_slices));
  const Tensor outputs = scratch_bytes(total_bytes(output_slices));
  local_->all_to_all(input, all_for_leader(total_bytes(sent)), inputs.data<std::byte>(), input_slices);
  if (leads()) route(tables, inputs.data<std::byte>(), input_slices, outputs.data<std::byte>(), output_slices);
  local_->all_to_all(outputs.data<std::byte>(), output_slices, output, all_for_leader(total_bytes(received)));
}

// For a rank that is alone on its host, whose parcels lie ready in its own buffers.
void TwoLevelBackend::exchange_unpacked(const std::byte* input, Slices sent, std::byte* output, Slices received) {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int host = 0; host < topology_.host_count(); ++host) {
    const std::vector<int>& ranks = topology_.hosts[host].ranks;
    const auto parcel = [&](std::byte* buffer, Slices slices) {
      return Transfer{host, buffer + slices[ranks[0]].offset, total_bytes(slices.subspan(ranks[0], ranks.size()))};
    };
    sends.push_back(parcel(const_cast<std::byte*>(input), sent));
    receives.push_back(parcel(output, received));
    if (host != topology_.host()) continue;
    std::copy_n(sends.back().data, sends.back().bytes, receives.back().data);
    sends.pop_back();
    receives.pop_back();
  }
  rail_->exchange(sends, receives);
}

// Packs one parcel for each host, ordered by sender and then by receiver, and unpacks those that come back.
void TwoLevelBackend::route(const std::vector<Slice>& tables, const std::byte* inputs, Slices input_slices,
                            std::byte* outputs, Slices output_slices) {
  const int size = topology_.size();
  const int here = topology_.local_size();
  const Tensor outgoing = scratch_bytes(total_bytes(input_slices));
  const Tensor incoming = scratch_bytes(total_bytes(output_slices));
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  auto* packed = outgoing.data<std::byte>();
  auto* expected = incoming.data<std::byte>();
  for (int host = 0; host < topology_.host_count(); ++host) {
    Transfer send{host, packed};
    Transfer receive{host, expected};
    for (int local = 0; local < here; ++local) {
      for (const int peer : topology_.hosts[host].ranks) {
        const Slice piece = tables[2 * local * size + peer];
        packed = std::copy_n(inputs + input_slices[local].offset + piece.offset, piece.bytes, packed);
        expected += tables[(2 * local + 1) * size + peer].bytes;
      }
    }
    send.bytes = packed - send.data;
    receive.bytes = expected - receive.data;
    if (host == topology_.host()) {
      std::copy_n(send.data, send.bytes, receive.data);
    } else {
      sends.push_back(send);
      receives.push_back(receive);
    }
  }
  rail_->exchange(sends, receives);

  const std::byte* next = incoming.data<std::byte>();
  for (const Topology::Host& host : topology_.hosts) {
    for (const int peer : host.ranks) {
      for (int local = 0; local < here; ++local) {
        const Slice piece = tables[(2 * local + 1) * size + peer];
        std::copy_n(std::exchange(next, next + piece.bytes), piece.bytes,
                    outputs + output_slices[local].offset + piece.offset);
      }
    }
  }
}

std::pair<Reduction, Reduction> TwoLevelBackend::in_two_stages(Reduction reduction) const {
  // A host's sum travels in the tensor's own type. Dividing it by a power of two keeps a 16-bit mean from overflowing.
  Reduction first{reduction.dtype, reduction.op};
  if (is_half(reduction.dtype) && reduction.divisor != 1) {
    for (const Topology::Host& host : topology_.hosts) {
      first.divisor = std::max(first.divisor, static_cast<float>(std::bit_ceil(host.ranks.size())));
    }
    reduction.divisor /= first.divisor;
  }
  return {first, reduction};
}

Reduction TwoLevelBackend::reduce_to_leader(const std::byte* input, std::byte* output, int64_t bytes,
                                            Reduction reduction) {
  const auto [here, rest] = in_two_stages(reduction);
  local_->reduce_scatter(input, all_for_leader(bytes), output, here);
  return rest;
}

std::vector<Slice> TwoLevelBackend::all_for_leader(int64_t bytes) const {
  std::vector<Slice> slices(topology_.local_size());
  slices[0].bytes = bytes;
  return slices;
}

std::vector<Slice> TwoLevelBackend::local_slices(Slices slices) const {
  std::vector<Slice> local;
  for (const int rank : topology_.local_ranks()) local.push_back(slices[rank]);
  return local;
}

Rail::Holdings TwoLevelBackend::holdings_of(Slices slices) const {
  Rail::Holdings holdings(topology_.host_count());
  for (int rank = 0; rank < topology_.size(); ++rank) {
    std::vector<Slice>& held = holdings[topology_.host_of[rank]];
    if (rank > 0 && topology_.host_of[rank - 1] == topology_.host_of[rank]) {
      held.back().bytes += slices[rank].bytes;
    } else {
      held.push_back(slices[rank]);
    }
  }
  return holdings;
}

}  // namespace paddle_dp
