// Large calls between hosts, striped over several rails: each of a host's first ranks adds up a part of the host's
// buffers, and exchanges that part with its counterparts. The links carry the same bytes as through the leaders, and
// sums have the same order, but the adding and the network's copies are spread over the cores.
//
// In a reduce-scatter or an all-gather on n rails, the slice of a rank with local rank i goes on rail i % n. Where all
// hosts have n ranks, each slice thus travels straight to or from its own rank.
#include "collectives/hosts/two_level.h"

namespace paddle_dp {

int TwoLevelBackend::rails_for(int64_t bytes) const {
  constexpr int64_t shortest_stripe = 1 << 20;  // Below this, a rail's messages cost more than its core saves.
  return static_cast<int>(std::min<int64_t>(rails_, bytes / shortest_stripe));
}

std::vector<Slice> TwoLevelBackend::stripe_of(Slices slices, int host, int first, int rails) const {
  const std::vector<int>& ranks = topology_.hosts[host].ranks;
  std::vector<Slice> stripe(topology_.local_size());
  for (int rail = 0; rail < rails && first + rail < std::ssize(ranks); ++rail)
    stripe[rail] = slices[ranks[first + rail]];
  return stripe;
}

// Closing an engine's connections can drop bytes that are on their way, and only a leader stays to prevent that. So no
// rank returns before all rails are done. The host's ranks have just taken a step together.
void TwoLevelBackend::end_striped() {
  if (leads()) rail_->barrier();
  local_->barrier();
}

void TwoLevelBackend::all_reduce_striped(std::byte* data, int64_t bytes, Reduction reduction, int rails) {
  std::vector<Slice> shares(topology_.local_size());
  for (int rail = 0; rail < rails; ++rail) shares[rail] = share_of({0, bytes}, rail, rails);
  const Slice own = shares[topology_.local_rank];
  const auto [here, rest] = in_two_stages(reduction);
  local_->reduce_scatter(data, shares, data + own.offset, here);
  if (topology_.local_rank < rails) rail_->all_reduce(data + own.offset, own.bytes, rest);
  local_->all_gather(data + own.offset, data, shares);
  end_striped();
}

void TwoLevelBackend::reduce_scatter_striped(const std::byte* whole, Slices slices, std::byte* part,
                                             Reduction reduction, int rails) {
  // This host's sums of the slices that this rank carries lie one after another, by host.
  const int local_rank = topology_.local_rank;
  Rail::Holdings holdings(topology_.host_count());
  int64_t carried = 0;
  for (int host = 0; host < topology_.host_count(); ++host) {
    const int64_t start = carried;
    const std::vector<int>& ranks = topology_.hosts[host].ranks;
    for (int i = local_rank; local_rank < rails && i < std::ssize(ranks); i += rails) carried += slices[ranks[i]].bytes;
    holdings[host] = {{start, carried - start}};
  }
  const Tensor room = Tensor::empty({carried}, uint8);
  auto* sums = room.data<std::byte>();

  const auto [here, rest] = in_two_stages(reduction);
  std::byte* next = sums;
  for (int host = 0; host < topology_.host_count(); ++host) {
    for (int first = 0; first < std::ssize(topology_.hosts[host].ranks); first += rails) {
      const std::vector<Slice> stripe = stripe_of(slices, host, first, rails);
      local_->reduce_scatter(whole, stripe, std::exchange(next, next + stripe[local_rank].bytes), here);
    }
  }
  if (local_rank < rails) rail_->reduce_scatter(sums, holdings, rest);

  std::vector<Slice> sent(topology_.local_size());
  std::vector<Slice> received(topology_.local_size());
  int64_t offset = holdings[topology_.host()][0].offset;
  for (int i = local_rank; local_rank < rails && i < topology_.local_size(); i += rails) {
    sent[i] = {offset, slices[topology_.local_ranks()[i]].bytes};
    offset += sent[i].bytes;
  }
  received[local_rank % rails].bytes = slices[topology_.rank].bytes;
  local_->all_to_all(sums, sent, part, received);
  end_striped();
}

// Every rank already has the slices of its own host.
void TwoLevelBackend::all_gather_striped(std::byte* whole, Slices slices, int rails) {
  const int local_rank = topology_.local_rank;
  if (local_rank < rails) {
    Rail::Holdings holdings(topology_.host_count());
    for (int host = 0; host < topology_.host_count(); ++host) {
      const std::vector<int>& ranks = topology_.hosts[host].ranks;
      for (int i = local_rank; i < std::ssize(ranks); i += rails) holdings[host].push_back(slices[ranks[i]]);
    }
    rail_->all_gather(whole, holdings);
  }
  for (int host = 0; host < topology_.host_count(); ++host) {
    if (host == topology_.host()) continue;
    for (int first = 0; first < std::ssize(topology_.hosts[host].ranks); first += rails) {
      const std::vector<Slice> stripe = stripe_of(slices, host, first, rails);
      local_->all_gather(whole + stripe[local_rank].offset, whole, stripe);
    }
  }
  end_striped();
}

}  // namespace paddle_dp
