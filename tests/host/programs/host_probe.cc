// Prints what the library makes of the host that it runs on. The first argument says which part.

#include <sys/resource.h>

#include <chrono>
#include <iostream>
#include <thread>
#include <vector>

#include <paddle_dp/tensor.h>
#include <paddle_dp/trace.h>

namespace dp = paddle_dp;

namespace {

long times_asleep() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_nvcsw;
}

// Whether the threads go to sleep in most of the short gaps between kernels, rather than spinning through them.
bool threads_sleep_between_kernels() {
  constexpr int kernels = 100;
  const long before = times_asleep();
  for (int kernel = 0; kernel < kernels; ++kernel) {
    dp::Tensor::full({1 << 17}, 1);
    const auto start = std::chrono::steady_clock::now();
    while (std::chrono::steady_clock::now() - start < std::chrono::microseconds(200)) {
    }
  }
  return times_asleep() - before > kernels * 3 / 4;
}

bool threads_come_to_sleep_on_a_busy_host(int tries) {
  dp::set_cpu_threads(2);
  std::vector<std::jthread> rivals(std::thread::hardware_concurrency());
  for (std::jthread& rival : rivals) {
    rival = std::jthread([](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
      }
    });
  }
  for (int attempt = 0; attempt < tries; ++attempt) {
    if (threads_sleep_between_kernels()) return true;
  }
  return false;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const std::string& part = arguments.at(0);
  if (part == "device") std::cout << dp::to_string(dp::choose_device());
  if (part == "threads") std::thread([] { std::cout << dp::cpu_threads(); }).join();
  if (part == "allocate") std::cout << dp::Tensor::empty({std::stoll(arguments.at(1))}, dp::uint8).numel();
  if (part == "spin") std::cout << (threads_come_to_sleep_on_a_busy_host(50) ? "sleeps" : "spins");
  if (part == "steps") {
    for (const int later : {0, 1, 2}) dp::announce_step(std::stoll(arguments.at(1)) + later);
  }
  return 0;
} catch (const std::exception& error) {
  std::cout << error.what();
  return 1;
}
