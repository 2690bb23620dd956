// rendezvous_load RANKS: what it costs that many ranks, eight to a host, to join and to exchange a value within each
// host. This process is the server. A rank is a thread of a child process, with its own connection over loopback.

#include <algorithm>
#include <iostream>
#include <list>
#include <numeric>
#include <thread>

#include "collectives/rendezvous/job.h"
#include "collectives/rendezvous/server.h"
#include "collectives/rendezvous/transport.h"
#include "runtime/base/check.h"
#include "tests/support/process.h"

namespace paddle_dp::rendezvous {
namespace {

constexpr int ranks_a_host = 8;
constexpr int ranks_a_process = 128;

// An error ends the process, as the other ranks would wait for this one until their deadline.
void simulate_rank(int rank, int size) noexcept {
  const std::string host = fmt::format("node{:04}", rank / ranks_a_host);
  const auto job = Job::join({.rank = rank,
                              .size = size,
                              .address = settings().rendezvous,
                              .token = settings().job_token,
                              .host_id = host,
                              .host_name = host});
  const int first = rank - job->local_rank();
  std::vector<int> neighbours(job->local_size());
  std::iota(neighbours.begin(), neighbours.end(), first);
  const auto values = job->all_gather("neighbours", fmt::format("{:16}", rank), neighbours);
  require(values.front() == fmt::format("{:16}", first) && job->host_name_of(rank) == host, "rank {} was misled", rank);
}

void simulate_ranks(int first, int size) {
  prepare_for_many_connections();
  std::list<std::jthread> threads;
  for (int rank = first; rank < std::min(first + ranks_a_process, size); ++rank) {
    threads.emplace_back([=] { simulate_rank(rank, size); });
  }
}

void measure(int size) {
  const auto start = std::chrono::steady_clock::now();
  const std::string token = random_token();
  const Server server(size, token);
  const test::RunOptions options{{{"PADDLE_DP_RENDEZVOUS", server.address()}, {"PADDLE_DP_JOB_TOKEN", token}}};
  std::list<test::Process> children;
  for (int first = 0; first < size; first += ranks_a_process) {
    children.emplace_back(std::vector<std::string>{"/proc/self/exe", std::to_string(size), std::to_string(first)},
                          options);
  }
  for (test::Process& child : children) {
    const test::Outcome outcome = child.wait();
    require(outcome.status == 0, "{}", outcome.output);
  }
  const Seconds took = std::chrono::steady_clock::now() - start;
  std::cout << fmt::format("{} bytes a rank, {:.2f} s for {} ranks\n", server.traffic() / size, took.count(), size);
}

}  // namespace
}  // namespace paddle_dp::rendezvous

int main(int argc, char** argv) try {
  using namespace paddle_dp;
  const int size = argc > 1 ? std::max(1, parse_count(argv[1], "RANKS")) : 4096;
  argc > 2 ? rendezvous::simulate_ranks(parse_count(argv[2], "the first rank"), size) : rendezvous::measure(size);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
