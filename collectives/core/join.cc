// From the job's rendezvous to its first group.
#include "collectives/core/formation.h"
#include "collectives/core/message.h"
#include "collectives/rendezvous/job.h"
#include "collectives/rendezvous/proof.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

using rendezvous::Discovery;
using rendezvous::Identity;
using rendezvous::Job;
using rendezvous::Starter;

std::string engine_name_for(Starter starter) {
  const bool has_mpi = starter == Starter::mpirun || starter == Starter::srun_pmix;
  const std::string& chosen = settings().backend;
  require(chosen != "mpi" || has_mpi,
          "PADDLE_DP_BACKEND is mpi, which needs mpirun or srun --mpi=pmix to start every rank");
  if (!chosen.empty()) return chosen;
  return has_mpi ? "mpi" : "gloo";
}

std::shared_ptr<MpiEngine> open_mpi_world(const Identity& identity, const std::string& interface) {
  std::shared_ptr<MpiEngine> mpi = open_mpi(std::nullopt, interface);
  require(mpi->rank() == identity.rank && mpi->size() == identity.size,
          "the environment makes this process rank {} of {}, but MPI makes it rank {} of {}; was it started by the "
          "mpirun of another MPI, or by an srun without --mpi=pmix?",
          identity.rank, identity.size, mpi->rank(), mpi->size());
  return mpi;
}

std::shared_ptr<Engine> open_engine(const std::string& name, const Identity& identity, const Job& job,
                                    const std::shared_ptr<MpiEngine>& mpi) {
  if (job.rank() == 0) job.put("engine", name);
  const std::string first = job.get("engine", 0);
  require(name == first, "rank 0 uses {} between hosts, but rank {} uses {}; give all the same PADDLE_DP_BACKEND",
          first, job.rank(), name);
  if (name == "gloo") return open_gloo(job.bind_address());
  return mpi ? mpi : open_mpi_world(identity, job.bind_interface());
}

// The rendezvous is needed no longer than this: once rank 0 is through, every rank has had its last answer.
Communicator join_world(const Identity& identity, std::shared_ptr<MpiEngine> mpi, const CommunicatorOptions& options) {
  const ShownAsJoining joining;
  const std::string engine_name = engine_name_for(identity.starter);
  if (!mpi && identity.discovery == Discovery::mpi) mpi = open_mpi_world(identity, settings().interface);
  const auto relay = [&](const std::string& question, const auto& answer) { return mpi->ask_first(question, answer); };
  const std::shared_ptr<Job> job = Job::join(identity, relay);
  JobContext context{.options = options, .token = job->token(), .bind_address = job->bind_address()};
  if (job->host_count() > 1) context.engine = open_engine(engine_name, identity, *job, mpi);

  std::vector<int> hosts(job->size());
  for (int rank = 0; rank < job->size(); ++rank) hosts[rank] = job->host_of(rank);
  const Topology topology = make_topology(job->rank(), hosts, [&](int rank) { return job->host_name_of(rank); });
  const auto introduce = [&](const Contact& own) {
    Contacts contacts{.first = own};
    for (const std::string& theirs : job->all_gather("contact", bytes_of(own), topology.local_ranks())) {
      contacts.local.push_back(contact_from(theirs));
    }
    if (topology.local_rank == 0 && topology.rank != 0) contacts.first = contact_from(job->get("contact", 0));
    return contacts;
  };
  return form_group(topology, context, introduce, {.id = job->session()});
}

}  // namespace

Communicator Communicator::from_environment(const CommunicatorOptions& options) {
  const std::optional<Identity> identity = rendezvous::identity_from(current_environment());
  if (!identity) return alone(options);
  set_log_rank(identity->rank);
  return join_world(*identity, nullptr, options);
}

Communicator Communicator::from_mpi(int mpi_communicator, const CommunicatorOptions& options) {
  const std::shared_ptr<MpiEngine> mpi = open_mpi(mpi_communicator, "");
  return join_world({.rank = mpi->rank(),
                     .size = mpi->size(),
                     .starter = Starter::mpirun,
                     .discovery = mpi->is_on_one_host() ? Discovery::this_host : Discovery::mpi,
                     .job_name = mpi->broadcast(rendezvous::random_token())},
                    mpi, options);
}

}  // namespace paddle_dp
