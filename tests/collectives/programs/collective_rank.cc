// A rank that plays the part that its argument names, and prints what becomes of it.
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>

#include <mpi.h>
#include <paddle_dp/collectives.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

void say(const Communicator& world, const std::string& text) {
  fmt::print("rank {} of {} through {}: {}\n", world.rank(), world.size(), world.backend(), text);
  std::fflush(stdout);
}

void say_sum(const Communicator& world) {
  const Tensor sum = world.allocate({600'000}, float32);
  sum.fill(world.rank() + 1);
  start_all_reduce(world, sum).wait();
  say(world, fmt::format("sum {}", sum.values<float>().back()));
}

void sum_twice() {
  for (int round = 0; round < 2; ++round) say_sum(Communicator::from_environment());
}

// Ends without destructors, as `std::exit` does.
void exit_after_the_last_call() {
  const Communicator world = Communicator::from_environment();
  say_sum(world);
  std::exit(0);
}

// A child inherits the rank's descriptors, and outlives it.
void loop_until_a_fault() {
  const Communicator world = Communicator::from_environment();
  const Tensor values = world.allocate({600'000}, float32);  // Between hosts, every rank carries a stripe of it.
  if (fork() == 0) {
    sleep(5);
    _exit(0);
  }
  say(world, fmt::format("pid {} is looping", getpid()));
  for (;;) all_reduce(world, values);
}

// No call may return with anything but that call's numbers, whenever a peer dies or gives up.
void gather_until_a_fault() {
  const Communicator world = Communicator::from_environment();
  const Tensor whole = Tensor::empty({world.size(), 1 << 20}, int32);
  say(world, "looping");
  try {
    for (int call = 0;; ++call) {
      own_part(world, whole).fill(call);
      all_gather(world, own_part(world, whole), whole);
      if (std::ranges::count(whole.values<int32_t>(), call) < whole.numel()) return say(world, "a wrong result");
    }
  } catch (const CommunicationError& error) {
    whole.fill(-1);
    say(world, error.what());
    pause();
  }
}

void pass_two_to_the_31() {
  const Communicator world = Communicator::from_environment();
  const Tensor bytes = Tensor::full({(int64_t{1} << 31) + 77}, world.rank() + 1, uint8);
  bytes.values<uint8_t>().back() = 10;
  all_reduce(world, bytes);
  const std::span<uint8_t> sums = bytes.values<uint8_t>();
  const bool uniform = std::memcmp(sums.data(), sums.data() + 1, sums.size() - 2) == 0;
  const int last = sums.back();
  sums.back() = 50 + world.rank();
  broadcast(world, bytes, 1);
  say(world, fmt::format("uniform {}, first {}, last {}, then {}", uniform, sums[0], last, sums.back()));
}

// Gives the library the even or the odd ranks, in reverse, and goes on with MPI afterwards.
void bring_own_mpi() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm half = MPI_COMM_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &half);
  {
    const Communicator world = Communicator::from_mpi(MPI_Comm_c2f(half));
    say(world, fmt::format("was {}", rank));
    say_sum(world);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
}

}  // namespace
}  // namespace paddle_dp

int main(int /*argc*/, char** argv) try {
  const std::map<std::string, void (*)()> parts{
      {"twice", paddle_dp::sum_twice},         {"exit", paddle_dp::exit_after_the_last_call},
      {"loop", paddle_dp::loop_until_a_fault}, {"gather", paddle_dp::gather_until_a_fault},
      {"huge", paddle_dp::pass_two_to_the_31}, {"own-mpi", paddle_dp::bring_own_mpi}};
  parts.at(argv[1])();
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
