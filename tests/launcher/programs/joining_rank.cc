// Joins the job that it was started in, twice, and prints what it learns.

#include <iostream>
#include <numeric>

#include <fmt/format.h>

#include "collectives/rendezvous/job.h"

int main() try {
  for (int round = 0; round < 2; ++round) {
    const auto identity = paddle_dp::rendezvous::identity_from(paddle_dp::current_environment());
    if (!identity) {
      std::cout << "alone\n";
      return 0;
    }
    const auto job = paddle_dp::rendezvous::Job::join(*identity);
    std::vector<int> everyone(job->size());
    std::iota(everyone.begin(), everyone.end(), 0);
    const auto ranks = job->all_gather("rank", std::to_string(job->rank()), everyone);
    std::cout << fmt::format("round {}: rank {} of {}, local {} of {}, binds {}, met {}\n", round, job->rank(),
                             job->size(), job->local_rank(), job->local_size(), job->bind_address(),
                             fmt::join(ranks, ","))
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
