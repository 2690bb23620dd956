#include "executor/parallel/shares.h"

#include <paddle_dp/collectives.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

std::vector<Share> share_of_each_rank(const Communicator& world, const SpreadTensor& spread) {
  std::vector<Share> shares(world.size(), spread.share);
  const Tensor all = Tensor::wrap(shares.data(), {world.size(), sizeof(Share)}, uint8);
  all_gather(world, own_part(world, all), all);
  int64_t total = 0;
  for (const Share& share : shares) total += share.count;
  require(total == (spread.share.row_step == 0 ? spread.shape.numel() : spread.shape[0]),
          "this optimizer's state is spread over other ranks than these; carry it over in a checkpoint");
  return shares;
}

}  // namespace

void gather_shares(const Communicator& world, const SpreadTensor& spread, const Tensor& whole) {
  constexpr int64_t piece_bytes = 512 << 10;  // It stays in the cache on its way.
  const Tensor& own = spread.own;
  const int64_t entry_bytes = own.shape().with(0, 1).numel() * size_of(own.dtype());
  const int64_t at_once = piece_bytes / std::max<int64_t>(entry_bytes, 1) + 1;
  const std::vector<Share> shares = share_of_each_rank(world, spread);
  for (int rank = 0; rank < world.size(); ++rank) {
    for (int64_t first = 0; first < shares[rank].count; first += at_once) {
      const int64_t count = std::min(at_once, shares[rank].count - first);
      const Tensor piece = rank == world.rank() ? own.slice(0, first, count)
                                                : Tensor::empty(own.shape().with(0, count), own.dtype(), own.device());
      broadcast(world, piece, rank);
      if (whole) shares[rank].of(whole).slice(0, first, count).copy_from(piece);
    }
  }
}

void move_to_share(const Communicator& world, const Variable& parameter, OptimizerSlot& slot,
                   std::optional<Share> share) {
  for (Tensor& state : slot.state) {
    if (slot.share) {
      const SpreadTensor spread{parameter.shape(), *slot.share, state};
      state = Tensor::empty(spread.shape, state.dtype(), state.device());
      gather_shares(world, spread, state);
    }
    if (share) state = share->of(state).clone();
  }
  slot.share = share;
}

}  // namespace paddle_dp
