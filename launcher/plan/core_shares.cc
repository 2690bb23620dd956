#include "launcher/plan/core_shares.h"

#include <algorithm>
#include <map>

namespace paddle_dp::launcher {

std::vector<CoreShare> share_cores(const std::vector<Cpus>& cores, const std::vector<Cpus>& near_cpus) {
  std::vector<CoreShare> shares(near_cpus.size());
  if (cores.size() < near_cpus.size()) return shares;
  std::map<Cpus, std::vector<size_t>> neighbourhoods;
  for (size_t rank = 0; rank < near_cpus.size(); ++rank) neighbourhoods[near_cpus[rank]].push_back(rank);

  std::vector<bool> taken(cores.size());
  for (const auto& [near, ranks] : neighbourhoods) {
    std::vector<size_t> pool;
    for (size_t core = 0; core < cores.size(); ++core) {
      if (taken[core] || !(near.empty() || std::ranges::binary_search(near, cores[core].front()))) continue;
      pool.push_back(core);
      taken[core] = true;
    }
    if (pool.size() < ranks.size()) return share_cores(cores, std::vector<Cpus>(near_cpus.size()));
    for (size_t i = 0; i < ranks.size(); ++i) {
      CoreShare& share = shares[ranks[i]];
      // A step lasts as long as its slowest rank, so threads are equal even where a core is left over.
      share.cores = static_cast<int>(pool.size() / ranks.size());
      for (size_t at = pool.size() * i / ranks.size(); at < pool.size() * (i + 1) / ranks.size(); ++at) {
        share.cpus.insert(share.cpus.end(), cores[pool[at]].begin(), cores[pool[at]].end());
      }
      std::ranges::sort(share.cpus);
    }
  }
  return shares;
}

}  // namespace paddle_dp::launcher
