#include "tests/doubles/simulated_card.h"

#include <sys/mman.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstring>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <thread>
#include <utility>

#include <fmt/core.h>

#include "runtime/base/environment.h"

namespace paddle_dp::doubles {

// For each stream, how many of its pieces of work are known to come first.
using VectorClock = std::map<const Queue*, int64_t>;

struct Queue {
  struct Work {
    std::chrono::steady_clock::time_point due;
    std::function<void()> run;
    const char* rule_at_stake;
  };
  std::deque<Work> waiting;
  std::condition_variable changed;
  int64_t queued = 0, done = 0;
  VectorClock follows;
  std::optional<CapturedWork> captured;  // While it is being captured.
};

namespace {

constexpr uintptr_t card_tag = uintptr_t{0xCA7D} << 48U;
constexpr size_t page = 4096;
constexpr std::chrono::milliseconds lateness{1};
constexpr const char* unordered_use = "two streams use one block, and no event orders them";
constexpr const char* foreign_address = "the address is not in the card's memory";

struct Allocation {
  size_t bytes;
  bool freed = false;
  const Queue* last_user = nullptr;
  int64_t last_use = 0;
};

struct Marker {
  Queue* queue = nullptr;
  VectorClock follows;

  bool is_reached() const { return queue == nullptr || queue->done >= follows.at(queue); }
};

struct Card {
  std::mutex mutex;
  std::map<uintptr_t, Allocation> allocations;  // By the card's address, which is never used again.
  std::set<void*> streams, events;
  std::deque<VectorClock> seen_by_threads;
  int64_t used_bytes = 0;
  std::atomic<int> opened = -1;
  std::atomic<int64_t> downloads = 0;
  std::atomic<int64_t> pieces = 0, pieces_in_graphs = 0, graph_launches = 0;  // Waits are not counted.
  int captures = 0;
  std::atomic<int> suspects = 0;  // Pieces of work with a rule at stake that have not run.
};

Card& card() {
  static auto& state = *new Card;
  return state;
}

thread_local int own_selection = -1;

// What the calling thread has seen finish. The card keeps it, as static objects outlive a thread's own.
VectorClock& seen_by_thread() {
  thread_local VectorClock& seen = card().seen_by_threads.emplace_back();
  return seen;
}

void merge(VectorClock& into, const VectorClock& other) {
  for (const auto& [queue, count] : other) into[queue] = std::max(into[queue], count);
}

Queue& queue_of(void* stream) {
  selected_card();
  demand(card().streams.contains(stream), "the stream is the default one, or has been destroyed");
  return *static_cast<Queue*>(stream);
}

Marker& marker_of(void* event) {
  selected_card();
  demand(card().events.contains(event), "the event does not exist");
  return *static_cast<Marker*>(event);
}

std::pair<const uintptr_t, Allocation>* allocation_at(uintptr_t address) {
  auto next = card().allocations.upper_bound(address);
  if (next == card().allocations.begin()) return nullptr;
  --next;
  return address <= next->first + next->second.bytes ? &*next : nullptr;
}

Allocation& allocation_of(const void* address, size_t bytes) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  auto* found = allocation_at(number);
  demand(found != nullptr && !found->second.freed, foreign_address);
  demand(number + bytes <= found->first + found->second.bytes, "the bytes run past their allocation");
  return found->second;
}

std::byte* on_host(const void* address) {
  return reinterpret_cast<std::byte*>(reinterpret_cast<uintptr_t>(address) ^ card_tag);
}

size_t whole_pages(size_t bytes) { return (bytes + page - 1) / page * page; }

bool may_use(Queue& queue, const Allocation& allocation) {
  return allocation.last_user == &queue || queue.follows[allocation.last_user] >= allocation.last_use;
}

// The rule that the running work has broken, if it crashes.
thread_local const char* rule_at_stake = nullptr;

void explain_crash(int signal) {
  if (rule_at_stake != nullptr) violation(rule_at_stake);
  std::signal(signal, SIG_DFL);
}

void serve(Queue& queue) {
  std::unique_lock lock(card().mutex);
  while (true) {
    queue.changed.wait(lock, [&] { return !queue.waiting.empty(); });
    const Queue::Work work = std::move(queue.waiting.front());
    queue.waiting.pop_front();
    lock.unlock();
    std::this_thread::sleep_until(work.due);
    rule_at_stake = work.rule_at_stake;
    work.run();
    if (rule_at_stake != nullptr) --card().suspects;
    lock.lock();
    ++queue.done;
    queue.changed.notify_all();
  }
}

void await(const Marker& marker) {
  std::unique_lock lock(card().mutex);
  if (marker.queue != nullptr) marker.queue->changed.wait(lock, [&] { return marker.is_reached(); });
}

[[gnu::destructor]] void close_card() {
  if (card().opened < 0) return;
  // Suspects get their turn, unless their stream is stuck.
  for (int naps = 0; card().suspects > 0 && naps < 5000; ++naps) std::this_thread::sleep_for(lateness);
  fmt::print(stderr, "simulated card {}: {} downloads, {} allocations, {} launches, {} of them graphs with {} nodes\n",
             card().opened.load(), card().downloads.load(), card().allocations.size(),
             card().pieces - card().pieces_in_graphs + card().graph_launches, card().graph_launches.load(),
             card().pieces_in_graphs.load());
}

}  // namespace

void violation(const std::string& rule) {
  fmt::print(stderr, "card double: {}\n", rule);
  std::_Exit(70);
}

void demand(bool holds, const char* rule) {
  if (!holds) violation(rule);
}

int injected_error(std::string_view function) {
  const char* setting = std::getenv("CARD_DOUBLE_FAILS");
  const std::vector<std::string> parts = split_list(setting != nullptr ? setting : "", ":");
  return parts.size() == 2 && parts[0] == function ? std::stoi(parts[1]) : 0;
}

int count_cards(const char* variable) {
  const char* list = std::getenv(variable);
  return list == nullptr ? 8 : static_cast<int>(split_list(list).size());
}

void select_card(int index) {
  int opened = -1;
  demand(card().opened.compare_exchange_strong(opened, index) || opened == index,
         "the process has opened a second card");
  own_selection = index;
}

int selected_card() {
  demand(own_selection >= 0, "this thread has selected no card, and so would open card 0");
  return own_selection;
}

int64_t card_bytes() {
  const char* bytes = std::getenv("CARD_DOUBLE_MEMORY");
  return bytes != nullptr ? std::stoll(bytes) : int64_t{1} << 30U;
}

int64_t free_card_bytes() {
  const std::scoped_lock lock(card().mutex);
  return card_bytes() - card().used_bytes;
}

void* allocate_on_card(size_t bytes) {
  selected_card();
  if (static_cast<int64_t>(bytes) > free_card_bytes()) return nullptr;
  const size_t mapped = whole_pages(bytes);
  auto* pages = static_cast<std::byte*>(mmap(nullptr, mapped + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  demand(pages != MAP_FAILED && mprotect(pages, mapped, PROT_READ | PROT_WRITE) == 0, "the host is out of memory");
  std::memset(pages, 0xFF, mapped);
  const uintptr_t address = (reinterpret_cast<uintptr_t>(pages + mapped - bytes) / 256 * 256) | card_tag;
  const std::scoped_lock lock(card().mutex);
  card().allocations[address] = {bytes};
  card().used_bytes += static_cast<int64_t>(bytes);
  return reinterpret_cast<void*>(address);
}

void free_on_card(void* address) {
  selected_card();
  const std::scoped_lock lock(card().mutex);
  const auto found = card().allocations.find(reinterpret_cast<uintptr_t>(address));
  demand(found != card().allocations.end() && !found->second.freed, "this address cannot be freed");
  demand(card().captures == 0, "memory is freed during a capture, which synchronises the card");
  Allocation& allocation = found->second;
  demand(seen_by_thread()[allocation.last_user] >= allocation.last_use, "memory is freed while a stream may use it");
  allocation.freed = true;
  card().used_bytes -= static_cast<int64_t>(allocation.bytes);
  void* pages = reinterpret_cast<void*>((found->first ^ card_tag) / page * page);
  demand(mmap(pages, whole_pages(allocation.bytes), PROT_NONE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == pages,
         "the host cannot give memory back");
}

void* create_stream() {
  selected_card();
  auto* queue = new Queue;  // Its work and its events may outlive the handle.
  std::thread(serve, std::ref(*queue)).detach();
  const std::scoped_lock lock(card().mutex);
  return *card().streams.insert(queue).first;
}

void destroy_stream(void* stream) {
  const std::scoped_lock lock(card().mutex);
  card().streams.erase(&queue_of(stream));
}

void* create_event() {
  selected_card();
  const std::scoped_lock lock(card().mutex);
  return *card().events.insert(new Marker).first;
}

void destroy_event(void* event) {
  const std::scoped_lock lock(card().mutex);
  const std::unique_ptr<Marker> marker(&marker_of(event));
  card().events.erase(event);
}

void record_event(void* event, void* stream) {
  const std::scoped_lock lock(card().mutex);
  Queue& queue = queue_of(stream);
  demand(!queue.captured, "an event is recorded in a capture, and so will never happen");
  queue.follows[&queue] = queue.queued;
  marker_of(event) = {&queue, queue.follows};
}

void wait_for_event(void* stream, void* event) {
  Submission submission(stream);
  demand(!queue_of(stream).captured, "a captured stream waits for an event from outside its graph");
  --card().pieces;
  const Marker marker = marker_of(event);
  merge(queue_of(stream).follows, marker.follows);
  submission.queue([marker] { await(marker); });
}

bool has_happened(void* event) {
  const std::scoped_lock lock(card().mutex);
  const Marker& marker = marker_of(event);
  if (marker.is_reached()) merge(seen_by_thread(), marker.follows);
  return marker.is_reached();
}

void synchronize_event(void* event) {
  if (has_happened(event)) return;
  await(*static_cast<Marker*>(event));
  has_happened(event);
}

std::byte* reach_at_once(const void* address, size_t bytes) {
  selected_card();
  const std::scoped_lock lock(card().mutex);
  const Allocation& allocation = allocation_of(address, bytes);
  demand(seen_by_thread()[allocation.last_user] >= allocation.last_use, "memory is copied while a stream may use it");
  return on_host(address);
}

void count_download() { ++card().downloads; }

void begin_capture(void* stream) {
  const std::scoped_lock lock(card().mutex);
  demand(!queue_of(stream).captured, "the stream is being captured already");
  queue_of(stream).captured.emplace();
  ++card().captures;
}

CapturedWork end_capture(void* stream) {
  const std::scoped_lock lock(card().mutex);
  std::optional<CapturedWork> graph = std::exchange(queue_of(stream).captured, {});
  if (!graph) violation("the stream is not being captured");
  --card().captures;
  return std::move(*graph);
}

void launch_graph(const CapturedWork& graph, void* stream) {
  for (const auto& put_together : graph) submit(stream, put_together);
  card().pieces_in_graphs += std::ssize(graph);
  ++card().graph_launches;
}

void submit(void* stream, const std::function<void(Submission&)>& put_together) {
  {
    const std::scoped_lock lock(card().mutex);
    if (std::optional<CapturedWork>& graph = queue_of(stream).captured) return graph->push_back(put_together);
  }
  Submission submission(stream);
  put_together(submission);
}

Submission::Submission(void* stream) : lock_(card().mutex), queue_(queue_of(stream)) {
  merge(queue_.follows, seen_by_thread());
}

std::byte* Submission::reach(const void* address, size_t bytes) {
  Allocation& allocation = allocation_of(address, bytes);
  if (queue_.captured) return reached_in_capture_.emplace_back(address, bytes), on_host(address);
  demand(may_use(queue_, allocation), unordered_use);
  allocation.last_user = &queue_;
  allocation.last_use = queue_.queued + 1;
  return on_host(address);
}

void Submission::reach_all(void* arguments, size_t bytes) {
  demand(!queue_.captured, "a kernel must go through submit");
  for (size_t at = 0; at + sizeof(void*) <= bytes; at += sizeof(void*)) {
    void* word = nullptr;
    std::memcpy(&word, static_cast<std::byte*>(arguments) + at, sizeof word);
    const auto* found = allocation_at(reinterpret_cast<uintptr_t>(word));
    if (found == nullptr) continue;
    if (found->second.freed || !may_use(queue_, found->second)) {
      rule_at_stake_ = found->second.freed ? foreign_address : unordered_use;
      for (const int signal : {SIGSEGV, SIGBUS}) std::signal(signal, explain_crash);
      continue;
    }
    word = reach(word, 0);
    std::memcpy(static_cast<std::byte*>(arguments) + at, &word, sizeof word);
  }
}

void Submission::queue(std::function<void()> work) {
  if (queue_.captured) {
    return queue_.captured->push_back([reached = reached_in_capture_, work](Submission& again) {
      for (const auto& [address, bytes] : reached) again.reach(address, bytes);
      again.queue(work);
    });
  }
  ++card().pieces;
  queue_.waiting.push_back({std::chrono::steady_clock::now() + lateness, std::move(work), rule_at_stake_});
  ++queue_.queued;
  if (rule_at_stake_ != nullptr) ++card().suspects;
  queue_.changed.notify_all();
}

}  // namespace paddle_dp::doubles
