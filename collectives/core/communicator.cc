#include <algorithm>

#include <paddle_dp/communicator.h>
#include <xxhash.h>

#include "collectives/core/group.h"
#include "collectives/core/group_facts.h"

namespace paddle_dp {

CommunicationError::CommunicationError(const std::string& message, int rank, int peer)
    : Error(message), rank_(rank), peer_(peer) {
  if (peer != rank) own_status_page().blames_peer = true;
}

Communicator Communicator::alone(const CommunicatorOptions& options) {
  const Topology topology = make_topology(0, {0}, [](int) { return ""; });
  return form_group(topology, {.options = options}, [](const Contact& own) { return Contacts{{own}}; },
                    {.id = random_id()});
}

int Communicator::rank() const { return group_->topology().rank; }
int Communicator::size() const { return group_->topology().size(); }
int Communicator::local_rank() const { return group_->topology().local_rank; }
int Communicator::local_size() const { return group_->topology().local_size(); }
Device Communicator::device() const { return group_->job().options.device; }
std::string Communicator::backend() const { return group_->backend(); }
bool Communicator::overlaps() const { return group_->overlaps(); }

Tensor Communicator::allocate(const Shape& shape, DType dtype) const { return group_->allocate(shape, dtype); }

namespace {

Communicator split_group(const Communicator& whole, int color, int key, Device device) {
  Group& group = whole.group();
  struct Choice {
    int color;
    int key;
  };
  const std::vector<Choice> choices = all_gather_values(whole, {.kind = CallKind::split}, Choice{color, key});
  std::vector<int> members;
  for (int peer = 0; peer < whole.size(); ++peer) {
    if (choices[peer].color == color) members.push_back(peer);
  }
  std::stable_sort(members.begin(), members.end(), [&](int a, int b) { return choices[a].key < choices[b].key; });

  const Topology& parent = group.topology();
  std::vector<int> hosts(members.size());
  std::transform(members.begin(), members.end(), hosts.begin(), [&](int member) { return parent.host_of[member]; });
  const auto new_rank = static_cast<int>(std::find(members.begin(), members.end(), whole.rank()) - members.begin());
  Topology topology = make_topology(new_rank, hosts, [&](int peer) { return parent.hosts[hosts[peer]].name; });
  const std::array<uint64_t, 3> origin{group.identity().id, group.sequence(), static_cast<uint64_t>(color)};
  GroupIdentity identity{.id = XXH3_64bits(&origin, sizeof origin)};
  for (const int member : members) {
    identity.job_ranks.push_back(group.identity().job_rank(member));
    if (!parent.known_as.empty()) topology.known_as.push_back(parent.known_as[member]);
  }
  JobContext job = group.job();
  job.options.device = device;
  const auto introduce = [&](const Contact& own) {
    const std::vector<Contact> contacts = all_gather_values(whole, {.kind = CallKind::split}, own);
    return pick_contacts(topology, [&](int peer) { return contacts[members[peer]]; });
  };
  Communicator part = form_group(topology, job, introduce, std::move(identity));
  group.adopt(part.group());
  return part;
}

}  // namespace

Communicator Communicator::split(int color, int key) const { return split_group(*this, color, key, device()); }
Communicator Communicator::on_device(Device device) const { return split_group(*this, 0, 0, device); }

void Communicator::abort(const std::string& reason) const { group_->abort(reason); }

const Topology& topology_of(const Communicator& world) { return world.group().topology(); }
uint64_t id_of(const Communicator& world) { return world.group().identity().id; }

}  // namespace paddle_dp
