#pragma once

#include <string>
#include <vector>

namespace paddle_dp::wire {
class Meeting;
}

namespace paddle_dp::rendezvous {

/// Which rank runs where. Hosts are numbered in the order of their lowest ranks.
struct Roster {
  std::vector<int> host_of_rank;
  std::vector<std::string> host_names;
};

/// Writes the roster as runs, since every rank is sent a copy.
void pack(const Roster& roster, wire::Meeting& meeting);
Roster unpack(const wire::Meeting& meeting);

}  // namespace paddle_dp::rendezvous
