// How ranks that know of each other become a group.
#include "collectives/core/formation.h"

#include <array>
#include <cstring>
#include <map>

#include "collectives/core/group.h"
#include "collectives/hosts/rail_setup.h"
#include "collectives/hosts/two_level.h"
#include "collectives/shm/shm_backend.h"
#include "runtime/base/cgroup.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

CardBackendFactory& card_backend_of(DeviceKind kind) {
  static std::array<CardBackendFactory, device_kind_count> factories;
  return factories.at(static_cast<size_t>(kind));
}

Crowding crowding_of(const std::vector<Contact>& local) {
  cpu_set_t any{};
  for (const Contact& contact : local) CPU_OR(&any, &any, &contact.cores);
  return {.cores = cgroup_limits().usable_cores(CPU_COUNT(&any)), .ranks = static_cast<int>(local.size())};
}

// Under the launcher, its plan has said so already.
void note_shared_cores(const Crowding& crowding) {
  if (crowding.ranks <= crowding.cores || !settings().rendezvous.empty()) return;
  log_warning("{} ranks share {} core(s), so they take turns; fewer ranks would be faster", crowding.ranks,
              crowding.cores);
}

// Cards with a back end of their own send nothing large through the hosts.
int rails_of(const Topology& topology, Device device) {
  if (card_backend_of(device.kind)) return 1;
  size_t fewest = SIZE_MAX;
  for (const Topology::Host& host : topology.hosts) fewest = std::min(fewest, host.ranks.size());
  return static_cast<int>(fewest);
}

// A forked child shares the group's memory and sockets with its parent, and would leave the group in the parent's name.
// A callback runs on a thread that the group's end waits for.
void delete_group(Group* group) {
  if (group->is_inherited()) return;
  if (Completion::is_in_callback()) return std::thread([group] { delete group; }).detach();
  delete group;
}

}  // namespace

void register_card_backend(DeviceKind kind, CardBackendFactory factory) { card_backend_of(kind) = std::move(factory); }

bool has_card_backend(DeviceKind kind) { return static_cast<bool>(card_backend_of(kind)); }

Contact contact_from(const std::string& bytes) {
  Contact contact;
  require<Error>(bytes.size() == sizeof contact, "the ranks of this job run different versions of the library");
  std::memcpy(&contact, bytes.data(), sizeof contact);
  return contact;
}

Topology make_topology(int rank, const std::vector<int>& host_ids, const std::function<std::string(int)>& name_of) {
  Topology topology{.rank = rank};
  std::map<int, int> host_with_id;
  for (int peer = 0; peer < std::ssize(host_ids); ++peer) {
    const auto [entry, is_new] = host_with_id.emplace(host_ids[peer], topology.host_count());
    if (is_new) topology.hosts.push_back({.name = name_of(peer)});
    std::vector<int>& neighbours = topology.hosts[entry->second].ranks;
    if (peer == rank) topology.local_rank = static_cast<int>(neighbours.size());
    neighbours.push_back(peer);
    topology.host_of.push_back(entry->second);
  }
  return topology;
}

Contacts pick_contacts(const Topology& topology, const std::function<Contact(int rank)>& contact_of) {
  Contacts contacts{.first = contact_of(0)};
  for (const int rank : topology.local_ranks()) contacts.local.push_back(contact_of(rank));
  return contacts;
}

Communicator form_group(const Topology& topology, const JobContext& job, const Introductions& introduce,
                        GroupIdentity identity) {
  return Communicator(std::shared_ptr<Group>(new Group(topology, job, introduce, std::move(identity)), delete_group));
}

Group::Group(const Topology& topology, JobContext job, const Introductions& introduce, GroupIdentity identity)
    : job_(std::move(job)), activity_(std::move(identity)) {
  connect(topology, introduce);
  if (host_ && !this->identity().carries_messages) exchange_doors();
  if (host_ && card_backend_of(job_.options.device.kind)) connect_cards();
}

void Group::connect(const Topology& topology, const Introductions& introduce) {
  const bool leads = topology.local_rank == 0;
  handover_ = std::make_unique<Handover>(leads && topology.local_size() > 1);
  std::optional<Star> star;
  if (leads && topology.host_count() > 1) star.emplace(topology, job_.bind_address);
  Contact own{.handover = handover_->address(), .secret = random_id(), .star = star ? star->address() : StarAddress{}};
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  const Contacts contacts = introduce(own);
  if (job_.crowding.cores == 0) {
    job_.crowding = crowding_of(contacts.local);
    if (leads && identity().job_ranks.empty()) note_shared_cores(job_.crowding);
  }

  const auto deadline = Clock::now() + std::chrono::duration_cast<Clock::duration>(settings().join_timeout);
  const Contact& leader = contacts.local[0];
  handover_->connect(topology, leader.handover, fmt::format("{:016x}{}", leader.secret, job_.token), deadline);
  const auto share = [&](int64_t bytes) { return leads ? handover_->offer(bytes) : handover_->take(deadline); };
  const std::shared_ptr<Segment> board = share(Monitor::board_bytes(topology.local_size()));
  const std::shared_ptr<Segment> channel =
      topology.size() > 1 ? share(Channel::segment_bytes(topology.local_size())) : nullptr;
  // Where ranks are threads, one that closes its spare descriptor of the board would drop the locks of the others.
  handover_->meet(topology, deadline);
  monitor_ = std::make_unique<Monitor>(topology, board, activity_, job_.options);
  handover_->meet(topology, deadline);

  if (channel) host_ = std::make_unique<ShmBackend>(channel, *monitor_, job_.crowding);
  if (topology.host_count() == 1) return;
  const RailSetup setup{*monitor_, *job_.engine, *handover_, rails_of(topology, job_.options.device), deadline};
  std::unique_ptr<Rail> rail;
  if (star) {
    constexpr Seconds longest_silence{10};
    const std::string ticket = fmt::format("{:016x}{}", contacts.first.secret, job_.token);
    star->connect(contacts.first.star, ticket, std::min(monitor_->timeout() / 2, longest_silence), deadline);
    rail = setup.connect_leader(*star, ticket);
  } else {
    rail = setup.connect_member();
  }
  host_ = std::make_unique<TwoLevelBackend>(monitor_->topology(), std::move(host_), std::move(rail), setup.rails);
}

// It has no number among the group's calls, and does not count as one.
void Group::exchange_doors() {
  const Door own = doors_.reserve(job_.bind_address);
  std::vector<Slice> slices(topology().size());
  for (int rank = 0; rank < topology().size(); ++rank) slices[rank] = {rank * int64_t{sizeof own}, sizeof own};
  doors_.by_rank.resize(slices.size());
  const Fingerprint id{.kind = CallKind::join};
  monitor_->begin(id);
  host_->begin(id);
  host_->all_gather(reinterpret_cast<const std::byte*>(&own), reinterpret_cast<std::byte*>(doors_.by_rank.data()),
                    slices);
  monitor_->end();
}

void Group::connect_cards() {
  const auto broadcast_bytes = [&](std::span<std::byte> bytes) {
    const Communicator unowned(std::shared_ptr<Group>(std::shared_ptr<Group>(), this));
    broadcast(unowned, Tensor::wrap(bytes.data(), {std::ssize(bytes)}, uint8));
  };
  card_ = card_backend_of(job_.options.device.kind)({job_.options.device, *monitor_, broadcast_bytes});
}

}  // namespace paddle_dp
