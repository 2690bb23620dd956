#pragma once

#include <functional>
#include <future>
#include <list>
#include <mutex>
#include <thread>

#include "launcher/elastic/link.h"
#include "launcher/elastic/membership.h"
#include "launcher/plan/cluster.h"

namespace paddle_dp::launcher {

/// Keeps a `Membership` in touch with every launcher of its job, and with whoever is at the masters' addresses. It
/// serves those of the addresses that it can bind. It has a thread of its own, so that a blocked terminal does not make
/// this host look dead.
class Mesh {
 public:
  struct Setup {
    /// One without ports only watches, and serves no address.
    wire::Member member;
    /// Whether the member's address should give way to the first at which another host reaches it.
    bool address_is_guess = false;
    std::string secret;
    /// Called on the mesh's thread, many times within the timeout.
    std::function<void(const Membership&)> after_round{};
  };
  Mesh(const Options& options, const Cluster& cluster, Setup setup);
  ~Mesh();

  /// Readable when there is news for `consult`.
  int descriptor() const { return news_.get(); }
  /// Calls `action`, which must not block, and sends what it has changed. Any thread may call.
  void consult(const std::function<void(Membership&)>& action);
  /// Why a launcher at a master's address has turned this one away, if it has.
  std::string refusal();
  void set_masters(std::vector<Endpoint> masters);

 private:
  struct Connection {
    Link link;
    /// Whom it has dialled: a master, by its place, or a launcher.
    std::optional<size_t> master{};
    HostId dialled = 0;
    /// Who has answered.
    HostId peer = 0;
    Clock::time_point last_input = Clock::now();
    bool has_greeted = false, owes_echo = false;
  };
  struct Master {
    Endpoint named;
    std::string address{};
    bool is_here = false;
    FileDescriptor listener{};
    Clock::time_point next_dial{};
  };
  using Lookup = std::map<std::string, std::pair<std::string, bool>>;

  void serve();
  void tend_masters(Clock::time_point now);
  void dial_peers(Clock::time_point now);
  void receive(Connection& connection, Clock::time_point now);
  void drop_ended(Clock::time_point now);
  void send_presence(Clock::time_point now);

  const Link::Terms terms_;
  const Seconds timeout_;
  const std::function<void(const Membership&)> after_round_;
  FileDescriptor listener_, news_, poke_;

  std::mutex mutex_;  // Guards all below.
  bool address_is_guess_;
  std::optional<Membership> membership_;
  std::vector<Master> masters_;
  std::future<Lookup> lookup_;
  Clock::time_point next_lookup_, next_heartbeat_;
  std::list<Connection> connections_;
  std::map<HostId, Clock::time_point> next_dial_;
  std::string last_sent_, refusal_;
  bool has_news_ = false, is_closing_ = false;
  std::thread thread_;
};

}  // namespace paddle_dp::launcher
