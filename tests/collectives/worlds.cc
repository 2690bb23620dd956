#include "tests/collectives/worlds.h"

#include <cstdlib>

#include "collectives/core/call.h"

namespace paddle_dp::test {
namespace {

// One rank a host; unequal hosts whose ranks interleave; and enough hosts for the algorithms of large jobs.
const std::vector<std::vector<int>> host_layouts{{0, 1}, {0, 1, 1, 0, 1}, {0, 1, 2, 3, 4}};

void run_across_mpi(const std::vector<int>& hosts, const std::function<void(const Communicator&)>& body) {
  static const Communicator processes = Communicator::from_environment();
  const std::shared_ptr<Engine> mpi = open_mpi(std::nullopt, "");
  const bool takes_part = processes.rank() < std::ssize(hosts);
  const Communicator members = processes.split(takes_part ? 0 : 1);
  if (!takes_part) return;
  const Topology topology = make_topology(members.rank(), hosts, [](int) { return "h"; });
  body(form_group(topology, {.engine = mpi}, [&](const Contact& own) {
    const std::vector<Contact> contacts = all_gather_values(members, {.kind = CallKind::split}, own);
    return pick_contacts(topology, [&](int rank) { return contacts[rank]; });
  }));
}

}  // namespace

void run_hosts(const std::vector<int>& hosts, const std::function<void(Communicator)>& body,
               const CommunicatorOptions& options) {
  run_ranks_on(hosts, body, [&](int) { return JobContext{.options = options, .engine = open_gloo("127.0.0.1")}; });
}

void for_each_world(const std::function<void(const Communicator&)>& body) {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr) {
    for (const std::vector<int>& hosts : host_layouts) run_across_mpi(hosts, body);
    return;
  }
  for (int size = 1; size <= 5; ++size) run_ranks(size, body);
  for (const std::vector<int>& hosts : host_layouts) run_hosts(hosts, body);
}

}  // namespace paddle_dp::test
