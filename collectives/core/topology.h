#pragma once

#include <string>
#include <vector>

namespace paddle_dp {

/// Where the ranks of a group are. Hosts are numbered in the order of their lowest rank, which is their leader.
struct Topology {
  struct Host {
    std::string name;
    std::vector<int> ranks;  ///< Ascending.
  };

  int rank = 0;
  int local_rank = 0;
  std::vector<int> host_of;  ///< By rank.
  std::vector<Host> hosts;
  /// By rank, the numbers that messages use; empty if they are the ranks' own.
  std::vector<int> known_as;

  int size() const { return static_cast<int>(host_of.size()); }
  int host() const { return host_of[rank]; }
  int host_count() const { return static_cast<int>(hosts.size()); }
  int leader_of(int host) const { return hosts[host].ranks[0]; }
  const std::vector<int>& local_ranks() const { return hosts[host()].ranks; }
  int local_size() const { return static_cast<int>(local_ranks().size()); }

  int number_of(int peer) const { return known_as.empty() ? peer : known_as[peer]; }
  /// "rank 3", or "rank 3 on host h2" when there are several hosts.
  std::string describe(int peer) const {
    return "rank " + std::to_string(number_of(peer)) +
           (hosts.size() > 1 ? " on host " + hosts[host_of[peer]].name : "");
  }
};

/// How the job's ranks on this host share its processors.
struct Crowding {
  int cores = 1;  ///< That any of them may run on.
  int ranks = 1;

  bool oversubscribed() const { return ranks > cores; }
};

}  // namespace paddle_dp
