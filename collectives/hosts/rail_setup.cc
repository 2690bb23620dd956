#include "collectives/hosts/rail_setup.h"

#include "collectives/rendezvous/proof.h"

namespace paddle_dp {

std::unique_ptr<Rail> RailSetup::connect_leader(Star& star, const std::string& ticket) const {
  const Topology& topology = monitor.topology();
  const auto through_star = [&](const Rail::Texts& addresses) { return star.all_to_all(addresses, deadline); };
  auto rail = std::make_unique<Rail>(monitor, engine, through_star, &star, ticket, deadline);
  if (rails == 1) return rail;
  Rail::Texts addresses(topology.host_count());
  for (int member = 1; member < rails; ++member) {
    handover.send(member, rendezvous::keyed_hash(ticket, {"rail", std::to_string(member)}));
    for (std::string& address : addresses) address = handover.receive(topology, member, deadline);
    for (const std::string& address : rail->swap(addresses, deadline)) handover.send(member, address);
  }
  // No rank may go on, and perhaps close its connections, while another still reads a proof from them.
  for (int member = 1; member < rails; ++member) handover.receive(topology, member, deadline);
  rail->swap(Rail::Texts(topology.host_count()), deadline);
  for (int member = 1; member < rails; ++member) handover.send(member, "");
  return rail;
}

std::unique_ptr<Rail> RailSetup::connect_member() const {
  const Topology& topology = monitor.topology();
  if (topology.local_rank >= rails) return nullptr;
  const auto through_leader = [&](Rail::Texts addresses) {
    for (const std::string& address : addresses) handover.send(0, address);
    for (std::string& address : addresses) address = handover.receive(topology, 0, deadline);
    return addresses;
  };
  const std::string ticket = handover.receive(topology, 0, deadline);
  auto rail = std::make_unique<Rail>(monitor, engine, through_leader, nullptr, ticket, deadline);
  handover.send(0, "");
  handover.receive(topology, 0, deadline);
  return rail;
}

}  // namespace paddle_dp
