#include "collectives/rendezvous/roster.h"

#include "collectives/rendezvous/names.h"
#include "collectives/rendezvous/rendezvous.pb.h"

namespace paddle_dp::rendezvous {

void pack(const Roster& roster, wire::Meeting& meeting) {
  const std::vector<int>& hosts = roster.host_of_rank;
  wire::Meeting::RankRun* run = nullptr;
  for (size_t rank = 0; rank < hosts.size();) {
    const int host = hosts[rank];
    int count = 0;
    for (; rank < hosts.size() && hosts[rank] == host; ++rank) ++count;
    if (run == nullptr || run->ranks_each() != count || run->first_host() + run->hosts() != host) {
      run = meeting.add_ranks();
      run->set_first_host(host);
      run->set_ranks_each(count);
    }
    run->set_hosts(run->hosts() + 1);
  }

  wire::Meeting::NameRun* names = nullptr;
  std::string expected;
  for (const std::string& name : roster.host_names) {
    if (names == nullptr || name != expected) {
      names = meeting.add_names();
      names->set_first(name);
    }
    names->set_hosts(names->hosts() + 1);
    expected = next_host_name(name);
  }
}

Roster unpack(const wire::Meeting& meeting) {
  Roster roster;
  for (const wire::Meeting::RankRun& run : meeting.ranks()) {
    for (int host = run.first_host(); host < run.first_host() + run.hosts(); ++host) {
      roster.host_of_rank.resize(roster.host_of_rank.size() + run.ranks_each(), host);
    }
  }
  for (const wire::Meeting::NameRun& run : meeting.names()) {
    roster.host_names.push_back(run.first());
    for (int i = 1; i < run.hosts(); ++i) roster.host_names.push_back(next_host_name(roster.host_names.back()));
  }
  return roster;
}

}  // namespace paddle_dp::rendezvous
