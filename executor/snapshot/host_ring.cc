#include "executor/snapshot/host_ring.h"

#include "executor/state/agreement.h"

namespace paddle_dp {

HostRing HostRing::of(const Communicator& world, const RestartNotices& notices, bool is_leaving) {
  struct Host {
    std::vector<int> ranks;
    bool leaves = false;
  };
  HostRing ring{.rank = world.rank(), .buddies = std::vector(world.size(), -1)};
  std::vector<Host> hosts;
  std::map<uint64_t, int> host_of_launcher;
  const auto ranks = value_of_each_rank(world, std::array<uint64_t, 2>{notices.launcher, is_leaving ? 1U : 0U});
  for (int rank = 0; rank < world.size(); ++rank) {
    const auto [launcher, leaves] = ranks[rank];
    const int host = host_of_launcher.emplace(notices.is_elastic() ? launcher : 0, hosts.size()).first->second;
    if (host == std::ssize(hosts)) hosts.emplace_back();
    if (rank < world.rank() && launcher == notices.launcher) ++ring.holder;
    if (rank == world.rank()) std::tie(ring.host, ring.rank_in_host) = std::pair(host, std::ssize(hosts[host].ranks));
    hosts[host].ranks.push_back(rank);
    hosts[host].leaves |= leaves != 0;
  }
  ring.ranks_of_host = static_cast<int>(hosts[ring.host].ranks.size());

  ring.leaves.resize(world.size());
  for (size_t host = 0; host < hosts.size(); ++host) {
    size_t next = (host + 1) % hosts.size();
    while (next != host && hosts[next].leaves) next = (next + 1) % hosts.size();
    for (size_t i = 0; const int rank : hosts[host].ranks) {
      ring.leaves[rank] = hosts[host].leaves;
      if (next != host) ring.buddies[rank] = hosts[next].ranks[i++ % hosts[next].ranks.size()];
    }
  }
  return ring;
}

bool HostRing::outlasts(const HostRing& later) const {
  for (size_t other = 0; other < buddies.size(); ++other) {
    if (later.leaves[other] && later.buddies[other] >= 0 && later.leaves[buddies[other]]) return false;
  }
  return true;
}

}  // namespace paddle_dp
