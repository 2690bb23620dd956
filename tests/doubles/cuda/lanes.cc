// A lane that waits keeps its place on a stack of its own, a fiber. One that ends without waiting leaves its fiber to
// the next lane, so a kernel without barriers costs hardly more than a loop.
#include "tests/doubles/cuda/lanes.h"

#include <cxxabi.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstring>
#include <deque>
#include <numeric>
#include <random>

#include <fmt/core.h>

#include "tests/doubles/simulated_card.h"

namespace paddle_dp::doubles {
namespace {

constexpr int block_warps = block_lanes / warp_lanes;

std::atomic<int> barrier_left_out = 0;

// `swapcontext` makes a system call for each switch, so it only starts a fiber.
struct Fiber {
  std::jmp_buf place;
};

[[gnu::noinline]] void switch_fiber(Fiber& from, Fiber& to) {
  if (&from == &to) return;
  if (_setjmp(from.place) == 0) _longjmp(to.place, 1);
}

struct Lane {
  enum class State : uint8_t { running, at_barrier, at_shuffle, ended };

  bool is_with(const Lane& other) const {
    if (state != other.state) return false;
    if (state == State::ended) return true;
    return site.line == other.site.line &&
           (site.file == other.site.file || std::strcmp(site.file, other.site.file) == 0);
  }
  std::string whereabouts() const {
    if (state == State::ended) return "has ended";
    return fmt::format("waits at the {} in {}:{}", state == State::at_barrier ? "barrier" : "shuffle", site.file,
                       site.line);
  }

  State state = State::running;
  int barriers = 0;
  Fiber* fiber = nullptr;  // Null until it has started.
  CallSite site{};
  const Exchange* exchange = nullptr;
};

// Each stream's thread has one.
class Scheduler {
 public:
  static Scheduler& own() {
    thread_local auto* scheduler = new Scheduler;  // Its fibers never end.
    return *scheduler;
  }

  void run(void (*body)(void*, int), void* context) {
    body_ = body, context_ = context;
    lanes_.fill({});
    std::array<int, block_warps> warps{};
    std::iota(warps.begin(), warps.end(), 0);
    do {
      std::ranges::shuffle(warps, random_);
      for (const int warp : warps) run_warp(warp * warp_lanes);
      demand_together(0, block_lanes, "a barrier needs all lanes of the block");
    } while (lanes_[0].state != Lane::State::ended);
  }

  Lane& running_lane() { return lanes_[running_]; }

  void wait(Lane::State state, CallSite site) {
    Lane& lane = running_lane();
    lane.state = state, lane.site = site;
    switch_fiber(*lane.fiber, next_fiber());
  }

 private:
  using Order = std::array<uint8_t, warp_lanes>;

  Scheduler() {
    const char* seed = std::getenv("CARD_DOUBLE_SEED");
    random_.seed(seed != nullptr ? std::stoul(seed) : 1);
    for (Order& order : orders_) {
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random_);
    }
  }

  void run_warp(int first) {
    first_of_warp_ = first;
    const auto at_shuffle = [](const Lane& lane) { return lane.state == Lane::State::at_shuffle; };
    while (true) {
      order_ = &orders_[random_() % orders_.size()], turn_ = 0;
      switch_fiber(home_, next_fiber());
      if (std::none_of(&lanes_[first], &lanes_[first] + warp_lanes, at_shuffle)) return;
      demand_together(first, warp_lanes, "a warp operation needs all lanes of the warp");
      for (int lane = first; lane < first + warp_lanes; ++lane) {
        const Exchange& exchange = *lanes_[lane].exchange;
        std::memcpy(exchange.received, lanes_[lane ^ exchange.distance].exchange->sent, exchange.bytes);
      }
    }
  }

  void demand_together(int first, int count, const char* rule) const {
    for (int lane = first + 1; lane < first + count; ++lane) {
      if (lanes_[lane].is_with(lanes_[first])) continue;
      violation(fmt::format("{}, but lane {} {} and lane {} {}", rule, first, lanes_[first].whereabouts(), lane,
                            lanes_[lane].whereabouts()));
    }
  }

  // Gives the turn to the warp's next lane or, after the last, back to `run_warp`.
  Fiber& next_fiber() {
    if (turn_ == warp_lanes) return home_;
    running_ = first_of_warp_ + (*order_)[turn_++];
    Lane& lane = running_lane();
    if (lane.fiber != nullptr) return *lane.fiber;
    if (idle_.empty()) add_fiber();
    lane.fiber = idle_.back();
    idle_.pop_back();
    return *lane.fiber;
  }

  [[gnu::noinline]] void add_fiber() {
    constexpr size_t guard = 4096, stack = 128 << 10;
    void* pages = mmap(nullptr, guard + stack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    demand(pages != MAP_FAILED && mprotect(pages, guard, PROT_NONE) == 0, "the host is out of memory");
    ucontext_t start;
    getcontext(&start);
    // Stacks that all began at one offset in a page would compete for a few sets of the cache.
    start.uc_stack = {.ss_sp = static_cast<std::byte*>(pages) + guard, .ss_size = stack - fibers_.size() % 9 * 448};
    makecontext(&start, serve, 0);
    idle_.push_back(&fibers_.emplace_back());
    if (_setjmp(creator_.place) == 0) setcontext(&start);
  }

  // A fiber's whole life.
  static void serve() {
    Scheduler& self = own();
    Fiber& fiber = self.fibers_.back();
    switch_fiber(fiber, self.creator_);
    while (true) {
      self.body_(self.context_, self.running_);
      self.running_lane().state = Lane::State::ended;
      self.idle_.push_back(&fiber);
      switch_fiber(fiber, self.next_fiber());
    }
  }

  void (*body_)(void*, int) = nullptr;
  void* context_ = nullptr;
  std::array<Lane, block_lanes> lanes_;
  int first_of_warp_ = 0, turn_ = 0, running_ = 0;
  std::mt19937 random_;
  std::array<Order, 256> orders_{};  // Drawing one of these is cheaper than shuffling.
  const Order* order_ = nullptr;
  Fiber home_{}, creator_{};
  std::deque<Fiber> fibers_;
  std::vector<Fiber*> idle_;
};

std::deque<std::pair<const char*, std::atomic<bool>>>& listed_kernels() {
  static auto& kernels = *new std::deque<std::pair<const char*, std::atomic<bool>>>;
  return kernels;
}

}  // namespace

void run_lanes(void (*body)(void*, int), void* context) { Scheduler::own().run(body, context); }

void wait_at_barrier(CallSite site) {
  Scheduler& scheduler = Scheduler::own();
  if (++scheduler.running_lane().barriers != barrier_left_out) scheduler.wait(Lane::State::at_barrier, site);
}

void exchange_in_warp(const Exchange& exchange, CallSite site) {
  if (exchange.distance < 0 || exchange.distance >= warp_lanes)
    violation(fmt::format("the shuffle in {}:{} reaches outside its warp", site.file, site.line));
  Scheduler& scheduler = Scheduler::own();
  scheduler.running_lane().exchange = &exchange;
  scheduler.wait(Lane::State::at_shuffle, site);
}

void leave_out_barrier(int nth) { barrier_left_out = nth; }

std::atomic<bool>& list_kernel(const std::type_info& kernel) {
  return listed_kernels().emplace_back(kernel.name(), false).second;
}

std::vector<std::string> kernels_that_have_not_run() {
  std::vector<std::string> names;
  for (const auto& [mangled, has_run] : listed_kernels()) {
    if (has_run) continue;
    const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr),
                                                      std::free);
    names.emplace_back(name ? name.get() : mangled);
  }
  return names;
}

}  // namespace paddle_dp::doubles
