#pragma once

#include <array>
#include <memory>
#include <thread>
#include <vector>

#include "collectives/core/backend.h"
#include "collectives/core/monitor.h"
#include "collectives/hosts/engine.h"
#include "collectives/hosts/star.h"
#include "collectives/hosts/watch.h"

namespace paddle_dp {

/// The collectives among the ranks that have one local rank on each of a group's hosts, numbered by host, in place, on
/// any engine. The leaders' rail, that of local rank 0, carries every call; the others join in for large ones.
///
/// The first operation of a call compares fingerprints in messages of a fixed size, since engines abort or return wrong
/// results when payloads differ.
class Rail final : private LinkObserver {
 public:
  /// The slices that belong to each host.
  using Holdings = std::vector<std::vector<Slice>>;

  /// One for each host. In a swap, element `h` goes to host `h`, and element `h` of the result has come from it.
  using Texts = std::vector<std::string>;

  /// Collective: connects the engine, whose addresses go through `swap`. All ranks of the rail prove that they know
  /// `ticket`. The leaders give their `star`, on which their rail starts the watch.
  Rail(Monitor& monitor, Engine& engine, const std::function<Texts(const Texts&)>& swap, Star* star,
       const std::string& ticket, Clock::time_point deadline);

  /// Collective, during set-up.
  Texts swap(const Texts& texts, Clock::time_point deadline);

  void begin(const Fingerprint& call) { unchecked_call_ = &call; }
  void barrier();
  void broadcast(std::byte* data, int64_t bytes, int root);
  void all_reduce(std::byte* data, int64_t bytes, Reduction reduction);
  void reduce_scatter(std::byte* data, const Holdings& holdings, Reduction reduction);
  void all_gather(std::byte* data, const Holdings& holdings);
  /// With the other hosts only.
  void exchange(std::span<const Transfer> sends, std::span<const Transfer> receives);

 private:
  struct Header {
    Fingerprint call;
    alignas(8) std::array<std::byte, 104> payload;  // A small sum needs no other message.
  };

  const Header& header_of(int host) const { return headers_[(host - host_ + hosts_) % hosts_]; }
  /// The host that is `distance` after this one. Taking peers in this order spreads the load over them.
  int after(int distance) const { return (host_ + distance) % hosts_; }
  int rank_on(int host) const { return monitor_.topology().hosts[host].ranks[monitor_.topology().local_rank]; }
  [[noreturn]] void fail_to_connect(const LinkError& error) const;
  Holdings even_holdings(Slice whole) const;
  void transfer(std::span<const Transfer> sends, std::span<const Transfer> receives);
  void on_progress() override;
  void on_waiting_for(int host) override;

  Monitor& monitor_;
  const std::string engine_name_;
  const int host_;
  const int hosts_;
  const Fingerprint* unchecked_call_ = nullptr;
  std::vector<Header> headers_;  // Element i is that of host `after(i)`.
  Monitor::Wait wait_;
  Clock::time_point checked_;
  std::unique_ptr<Links> links_;
  // One of these two wakes the links, and ends before them.
  std::unique_ptr<Watch> watch_;
  std::jthread waker_;
};

}  // namespace paddle_dp
