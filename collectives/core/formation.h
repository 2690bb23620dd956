#pragma once

#include <sched.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <paddle_dp/communicator.h>

#include "collectives/core/activity.h"
#include "collectives/core/topology.h"
#include "collectives/hosts/engine.h"
#include "collectives/hosts/star.h"

namespace paddle_dp {

/// What all groups of a job have in common, as one rank sees it.
struct JobContext {
  CommunicatorOptions options;
  std::string token;
  /// Where this rank listens for other hosts.
  std::string bind_address = "127.0.0.1";
  /// Needed if the job has several hosts.
  std::shared_ptr<Engine> engine;
  /// No cores until the job's first group has counted them.
  Crowding crowding{.cores = 0};
};

/// What a rank tells the others so that they can connect.
struct Contact {
  uint64_t handover = 0;  ///< Where it listens for the ranks of its host.
  uint64_t secret = 0;    ///< What they must know, besides the job's token.
  StarAddress star;       ///< Where rank 0 listens for the other hosts' leaders.
  cpu_set_t cores{};
};

/// The reverse of `bytes_of`.
Contact contact_from(const std::string& bytes);

/// While there is one, `paddle-launch --status` says that this rank is joining the job.
struct ShownAsJoining {
  ShownAsJoining() { own_status_page().joining = true; }
  ~ShownAsJoining() { own_status_page().joining = false; }
};

struct Contacts {
  std::vector<Contact> local;  ///< By local rank.
  Contact first;               ///< Rank 0's. Only leaders need it.
};

/// Collective: passes this rank's contact on, and returns those that it needs.
using Introductions = std::function<Contacts(const Contact& own)>;

/// The topology in which rank `r` is on the host `host_ids[r]`, whose name is `name_of(r)`.
Topology make_topology(int rank, const std::vector<int>& host_ids, const std::function<std::string(int)>& name_of);

/// The contacts that the rank of `topology` needs, out of everyone's.
Contacts pick_contacts(const Topology& topology, const std::function<Contact(int rank)>& contact_of);

/// Collective: connects the ranks of `topology`.
Communicator form_group(const Topology& topology, const JobContext& job, const Introductions& introduce,
                        GroupIdentity identity = {});

}  // namespace paddle_dp
