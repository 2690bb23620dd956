#include "collectives/hosts/rail.h"

#include <condition_variable>
#include <cstring>
#include <thread>

#include <paddle_dp/stats.h>

#include "collectives/hosts/admission.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// Up to this many bytes for all peers together, rounds cost more than bytes.
constexpr int64_t latency_bound_bytes = 64 << 10;
// Bounds the memory that a reduction takes for what it receives.
constexpr int64_t network_chunk_bytes = 32 << 20;

StatValue<int64_t>& network_bytes_sent = *new StatValue<int64_t>("network_bytes_sent");  // Outlives the threads.

void keep_waking(const std::stop_token& stop, Links& links) {
  std::mutex mutex;
  std::condition_variable_any stopped;
  std::unique_lock lock(mutex);
  while (!stopped.wait_for(lock, stop, Monitor::interval, [&] { return stop.stop_requested(); })) links.wake();
}

}  // namespace

Rail::Rail(Monitor& monitor, Engine& engine, const std::function<Texts(const Texts&)>& swap, Star* star,
           const std::string& ticket, Clock::time_point deadline)
    : monitor_(monitor),
      engine_name_(engine.name()),
      host_(monitor.topology().host()),
      hosts_(monitor.topology().host_count()),
      headers_(hosts_),
      links_(engine.make_links(host_, hosts_)) {
  Texts addresses(hosts_);
  for (int distance = 1; distance < hosts_; ++distance)
    addresses[after(distance)] = links_->address_for(after(distance));
  try {
    links_->connect(swap(addresses));
    if (star != nullptr) {
      watch_ = std::make_unique<Watch>(monitor_, star->take_sockets(), [this] { links_->wake(); });
    } else {
      waker_ = std::jthread(keep_waking, std::ref(*links_));
    }
    authenticate_links(*links_, host_, hosts_, ticket, deadline);
  } catch (const LinkError& error) {
    fail_to_connect(error);
  }
}

Rail::Texts Rail::swap(const Texts& texts, Clock::time_point deadline) try {
  return swap_texts(*links_, host_, texts, deadline);
} catch (const LinkError& error) {
  fail_to_connect(error);
}

void Rail::fail_to_connect(const LinkError& error) const {
  const Topology& topology = monitor_.topology();
  const int peer = rank_on(error.host);
  throw CommunicationError(fmt::format("rank {}: {} cannot connect to {}: {}", topology.rank, engine_name_,
                                       topology.describe(peer), error.what()),
                           topology.rank, peer);
}

void Rail::on_progress() { checked_ = (wait_ = {}).since; }

void Rail::on_waiting_for(int host) {
  if (Clock::now() - checked_ < Monitor::interval / 2) return;
  monitor_.check(wait_, rank_on(host));
  checked_ = Clock::now();
}

void Rail::transfer(std::span<const Transfer> sends, std::span<const Transfer> receives) try {
  on_progress();
  links_->exchange(sends, receives, *this);
  for (const Transfer& send : sends) network_bytes_sent.increase(send.bytes);
} catch (const LinkError& error) {
  // A lost connection is mostly an effect. The watch knows the cause a little later.
  const int peer = rank_on(error.host);
  for (const auto deadline = Clock::now() + std::chrono::seconds(1); Clock::now() < deadline;) {
    monitor_.check(wait_, peer);
    std::this_thread::sleep_for(Monitor::interval / 5);
  }
  monitor_.raise(
      {peer, fmt::format("the connection to {} is lost: {}", monitor_.topology().describe(peer), error.what())});
}

void Rail::exchange(std::span<const Transfer> sends, std::span<const Transfer> receives) {
  if (unchecked_call_ != nullptr) barrier();
  transfer(sends, receives);
}

// Bruck's allgather of the headers: each round doubles the run of them that a host holds.
void Rail::barrier() {
  if (unchecked_call_ != nullptr) headers_[0].call = *std::exchange(unchecked_call_, nullptr);
  for (int held = 1; held < hosts_; held *= 2) {
    const int64_t bytes = std::min(held, hosts_ - held) * int64_t{sizeof(Header)};
    const Transfer send{after(hosts_ - held), reinterpret_cast<std::byte*>(headers_.data()), bytes};
    const Transfer receive{after(held), reinterpret_cast<std::byte*>(&headers_[held]), bytes};
    transfer({&send, 1}, {&receive, 1});
  }
  for (int host = 1; host < hosts_; ++host) {
    if (header_of(host).call == header_of(0).call) continue;
    monitor_.raise_disagreement(0, header_of(0).call, monitor_.topology().leader_of(host), header_of(host).call);
  }
}

Rail::Holdings Rail::even_holdings(Slice whole) const {
  Holdings holdings(hosts_);
  for (int host = 0; host < hosts_; ++host) holdings[host] = {share_of(whole, host, hosts_)};
  return holdings;
}

// A binomial tree, or for long data a scatter and an allgather, in which no link carries more than twice the data.
void Rail::broadcast(std::byte* data, int64_t bytes, int root) {
  if (hosts_ <= 4 || bytes <= latency_bound_bytes) {
    const int depth = (host_ - root + hosts_) % hosts_;
    for (int reached = 1; reached < hosts_; reached *= 2) {
      const Transfer send{after(reached), data, depth < reached && depth + reached < hosts_ ? bytes : 0};
      const Transfer receive{after(hosts_ - reached), data, depth >= reached && depth < 2 * reached ? bytes : 0};
      exchange({&send, 1}, {&receive, 1});
    }
    return;
  }
  const Holdings holdings = even_holdings({0, bytes});
  std::vector<Transfer> sends;
  for (int distance = 1; distance < hosts_ && host_ == root; ++distance) {
    const Slice share = holdings[after(distance)][0];
    sends.push_back({after(distance), data + share.offset, share.bytes});
  }
  const Transfer receive{root, data + holdings[host_][0].offset, host_ == root ? 0 : holdings[host_][0].bytes};
  exchange(sends, {&receive, 1});
  all_gather(data, holdings);
}

void Rail::all_reduce(std::byte* data, int64_t bytes, Reduction reduction) {
  if (bytes <= std::ssize(headers_[0].payload)) {
    std::copy_n(data, bytes, headers_[0].payload.begin());
    barrier();
    std::vector<const std::byte*> sources(hosts_);
    for (int host = 0; host < hosts_; ++host) sources[host] = header_of(host).payload.data();
    return reduce_in_order(reduction, sources, data, bytes);
  }
  // If every host holds everything there is one round. Between two hosts that moves no more bytes.
  const bool in_one_round = hosts_ == 2 || bytes * (hosts_ - 1) <= latency_bound_bytes;
  for (int64_t start = 0; start < bytes; start += network_chunk_bytes) {
    const Slice chunk = Slice{0, bytes}.window(start, network_chunk_bytes);
    const Holdings holdings = in_one_round ? Holdings(hosts_, {chunk}) : even_holdings(chunk);
    reduce_scatter(data, holdings, reduction);
    if (!in_one_round) all_gather(data, holdings);
  }
}

// Every host sends straight to the holder, which adds in the order of the hosts. That moves no more bytes than a ring.
void Rail::reduce_scatter(std::byte* data, const Holdings& holdings, Reduction reduction) {
  const int64_t held = total_bytes(holdings[host_]);
  const Tensor received = Tensor::empty({held * (hosts_ - 1)}, uint8);
  std::vector<const std::byte*> sources(hosts_);
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  auto* next = received.data<std::byte>();
  for (int distance = 1; distance < hosts_; ++distance) {
    const int peer = after(distance);
    sources[peer] = next;
    for (const Slice& slice : holdings[peer]) sends.push_back({peer, data + slice.offset, slice.bytes});
    for (const Slice& slice : holdings[host_])
      receives.push_back({peer, std::exchange(next, next + slice.bytes), slice.bytes});
  }
  exchange(sends, receives);
  for (const Slice& slice : holdings[host_]) {
    sources[host_] = data + slice.offset;
    reduce_in_order(reduction, sources, data + slice.offset, slice.bytes);
    for (const std::byte*& source : sources) source += slice.bytes;
  }
}

void Rail::all_gather(std::byte* data, const Holdings& holdings) {
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int distance = 1; distance < hosts_; ++distance) {
    const int peer = after(distance);
    for (const Slice& slice : holdings[host_]) sends.push_back({peer, data + slice.offset, slice.bytes});
    for (const Slice& slice : holdings[peer]) receives.push_back({peer, data + slice.offset, slice.bytes});
  }
  exchange(sends, receives);
}

}  // namespace paddle_dp
