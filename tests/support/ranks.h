#pragma once

#include <exception>
#include <functional>
#include <latch>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <paddle_dp/collectives.h>

#include "collectives/core/formation.h"

// For tests that link PaddleDP::collectives.
namespace paddle_dp::test {

/// Runs `body` on one thread for each rank, and rethrows the first failure. Rank `r` behaves as if it were on the host
/// `hosts[r]`.
inline void run_ranks_on(const std::vector<int>& hosts, const std::function<void(Communicator)>& body,
                         const std::function<JobContext(int rank)>& job_of) {
  std::vector<Contact> contacts(hosts.size());
  std::latch introduced(std::ssize(hosts));
  std::mutex mutex;
  std::exception_ptr first_failure;
  const auto run_rank = [&](int rank) {
    std::optional<Communicator> world;  // Outlives the handler, so that a cause is noted before its effects.
    try {
      const Topology topology = make_topology(rank, hosts, [&](int peer) { return "h" + std::to_string(hosts[peer]); });
      world = form_group(topology, job_of(rank), [&](const Contact& own) {
        contacts[rank] = own;
        introduced.arrive_and_wait();
        return pick_contacts(topology, [&](int peer) { return contacts[peer]; });
      });
      set_cpu_threads(1);
      body(*world);
    } catch (...) {
      const std::scoped_lock lock(mutex);
      if (!first_failure) first_failure = std::current_exception();
    }
  };
  std::vector<std::thread> threads;
  threads.reserve(hosts.size());
  for (int rank = 0; rank < std::ssize(hosts); ++rank) threads.emplace_back(run_rank, rank);
  for (std::thread& thread : threads) thread.join();
  if (first_failure) std::rethrow_exception(first_failure);
}

/// The same for `size` ranks on one host. A rank leaves the group when `body` has returned.
inline void run_ranks(int size, const std::function<void(Communicator)>& body,
                      const CommunicatorOptions& options = {}) {
  run_ranks_on(std::vector<int>(size), body, [&](int) { return JobContext{.options = options}; });
}

}  // namespace paddle_dp::test
