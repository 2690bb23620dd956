// From the job's rendezvous to its first group.
#include <cstring>

#include "collectives/core/formation.h"
#include "collectives/rendezvous/job.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

Contact contact_from(const std::string& bytes) {
  Contact contact;
  require<Error>(bytes.size() == sizeof contact, "the ranks of this job run different versions of the library");
  std::memcpy(&contact, bytes.data(), sizeof contact);
  return contact;
}

Communicator form_world(const rendezvous::Job& job, const CommunicatorOptions& options) {
  set_log_rank(job.rank());
  std::vector<int> hosts(job.size());
  for (int rank = 0; rank < job.size(); ++rank) hosts[rank] = job.host_of(rank);
  const Topology topology = make_topology(job.rank(), hosts, [&](int rank) { return job.host_name_of(rank); });
  return form_group(topology, {.options = options, .token = job.token(), .bind_address = job.bind_address()},
                    [&](const Contact& own) {
                      Contacts contacts;
                      const std::string bytes(reinterpret_cast<const char*>(&own), sizeof own);
                      for (const std::string& theirs : job.all_gather("contact", bytes, topology.local_ranks())) {
                        contacts.local.push_back(contact_from(theirs));
                      }
                      return contacts;
                    });
}

}  // namespace

Communicator Communicator::from_environment(const CommunicatorOptions& options) {
  const std::shared_ptr<rendezvous::Job> job = rendezvous::Job::join_from_environment();
  return job ? form_world(*job, options) : alone(options);
}

}  // namespace paddle_dp
