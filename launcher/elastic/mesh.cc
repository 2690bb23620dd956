#include "launcher/elastic/mesh.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <random>

#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

// A pod that is started again keeps its name and changes its address.
constexpr Seconds lookup_period{2};
constexpr Seconds master_retry{0.1}, peer_retry{0.02};
// A fresh connection finds a mended network sooner than TCP's own retries do.
constexpr Seconds longest_handshake{2};

std::string address_to_bind(const std::string& address, bool on_loopback) {
  if (on_loopback) return address;
  return address.find(':') != std::string::npos ? "::" : rendezvous::any_address;
}

void clear_event(const FileDescriptor& event) {
  eventfd_t count = 0;
  eventfd_read(event.get(), &count);
}

}  // namespace

Mesh::Mesh(const Options& options, const Cluster& cluster, Setup setup)
    : terms_{std::move(setup.secret),
             fmt::format("the job '{}' with --nnodes {}:{} --host_timeout {} --snapshot_every {}", options.job_id,
                         cluster.fewest, cluster.launchers, options.host_timeout, options.snapshot_every)},
      timeout_(options.host_timeout),
      after_round_(std::move(setup.after_round)),
      news_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      poke_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)),
      address_is_guess_(setup.address_is_guess) {
  Endpoint own{address_to_bind(setup.member.address(), rendezvous::is_loopback(cluster.master.host)), 0};
  listener_ = listen_at(own);
  if (!listener_) fail_with_errno("cannot listen at {} for the other launchers", setup.member.address());
  wire::Host self;
  std::random_device random;
  self.set_id(std::uniform_int_distribution<uint64_t>(1)(random));
  self.set_port(own.port);
  self.set_pid(getpid());
  *self.mutable_member() = setup.member;
  membership_.emplace(self, Membership::Rules{cluster.fewest, cluster.launchers, timeout_, Seconds(options.last_call)},
                      Clock::now());
  set_masters(cluster.masters);
  thread_ = std::thread([this] { serve(); });
}

Mesh::~Mesh() {
  consult([this](Membership&) { is_closing_ = true; });
  thread_.join();
}

void Mesh::consult(const std::function<void(Membership&)>& action) {
  const std::lock_guard lock(mutex_);
  clear_event(news_);
  action(*membership_);
  if (is_closing_ || membership_->own().SerializeAsString() != last_sent_) eventfd_write(poke_.get(), 1);
}

std::string Mesh::refusal() {
  const std::lock_guard lock(mutex_);
  return refusal_;
}

void Mesh::set_masters(std::vector<Endpoint> masters) {
  const std::lock_guard lock(mutex_);
  masters_.clear();
  for (Endpoint& master : masters) masters_.push_back({std::move(master)});
  for (Connection& connection : connections_) connection.master.reset();
  next_lookup_ = {};
}

void Mesh::serve() {
  const auto pause = std::chrono::duration_cast<std::chrono::milliseconds>(std::min(timeout_ / 16, Seconds(0.05)));
  std::unique_lock lock(mutex_);
  for (Clock::time_point last_round = Clock::now(); !is_closing_;) {
    std::vector<pollfd> events;
    for (const Connection& connection : connections_) events.push_back(connection.link.awaited());
    for (const Master& master : masters_) events.push_back({master.listener.get(), POLLIN});
    events.insert(events.end(), {{listener_.get(), POLLIN}, {poke_.get(), POLLIN}});
    lock.unlock();
    poll(events.data(), events.size(), lookup_.valid() ? 2 : static_cast<int>(pause.count()));
    lock.lock();
    clear_event(poke_);

    const Clock::time_point now = Clock::now();
    if (now - std::exchange(last_round, now) > timeout_ / 2) {
      membership_->note_pause(now);
      for (Connection& connection : connections_) connection.last_input = now;
    }
    for (size_t i = 0; Connection & connection : connections_) {
      if (events[i++].revents != 0) receive(connection, now);
    }
    const auto accept_at = [&](const FileDescriptor& listener) {
      while (std::optional<Link> link = Link::accept(listener, terms_)) connections_.push_back({std::move(*link)});
    };
    accept_at(listener_);
    for (const Master& master : masters_) accept_at(master.listener);
    drop_ended(now);
    tend_masters(now);
    membership_->advance(now);
    dial_peers(now);
    send_presence(now);
    if (after_round_) after_round_(*membership_);
    if (std::exchange(has_news_, false)) eventfd_write(news_.get(), 1);
  }
}

void Mesh::receive(Connection& connection, Clock::time_point now) {
  for (const std::string& message : connection.link.pump()) {
    wire::Presence presence;
    if (!presence.ParseFromString(message)) return connection.link.close();
    connection.last_input = now;
    connection.peer = presence.host().id();
    connection.owes_echo |= presence.is_news();
    // The clock is read anew: this process may have been frozen since the round began.
    if (connection.dialled != 0 && connection.dialled != connection.peer)
      membership_->note_gone(std::exchange(connection.dialled, 0), Clock::now());
    membership_->hear(presence, Clock::now());
    has_news_ |= presence.is_news();
    const bool is_from_other_host =
        address_is_guess_ && presence.host().member().host_name() != membership_->own().host().member().host_name();
    if (const std::string address = is_from_other_host ? connection.link.address() : "";
        !address.empty() && !rendezvous::is_loopback(address) && membership_->view().hosts_size() <= 1) {
      membership_->own().mutable_host()->mutable_member()->set_address(address);
      address_is_guess_ = false;
    }
  }
}

void Mesh::drop_ended(Clock::time_point now) {
  for (Connection& connection : connections_) {
    if (now - connection.last_input > (connection.peer != 0 ? timeout_ : std::min(timeout_, longest_handshake)))
      connection.link.close();
    const auto is_in_touch = [&](const Connection& other) {
      return other.peer == connection.dialled && !other.link.is_over();
    };
    if (connection.link.state() == Link::State::nobody_listens && connection.dialled != 0 &&
        std::ranges::none_of(connections_, is_in_touch)) {
      membership_->note_gone(connection.dialled, Clock::now());
      has_news_ = true;
    }
    if (connection.link.state() == Link::State::turned_away && connection.master)
      refusal_ = fmt::format("refused by {}: {}", masters_[*connection.master].named.text(), connection.link.refusal());
  }
  connections_.remove_if([](const Connection& connection) { return connection.link.is_over(); });
}

void Mesh::tend_masters(Clock::time_point now) {
  if (lookup_.valid() && lookup_.wait_for(Seconds(0)) == std::future_status::ready) {
    const Lookup found = lookup_.get();
    for (Master& master : masters_) {
      if (found.contains(master.named.host)) std::tie(master.address, master.is_here) = found.at(master.named.host);
    }
  }
  if (!lookup_.valid() && now >= next_lookup_) {
    next_lookup_ = later(now, lookup_period);
    Lookup names;
    for (const Master& master : masters_) names[master.named.host];
    lookup_ = std::async(std::launch::async, [names]() mutable {
      for (auto& [name, found] : names) found = {rendezvous::resolve(name), rendezvous::is_this_host(name)};
      return names;
    });
  }
  wire::Presence& own = membership_->own();
  for (size_t place = 0; place < masters_.size(); ++place) {
    Master& master = masters_[place];
    if (master.listener || master.address.empty() || now < master.next_dial ||
        std::ranges::count(connections_, place, &Connection::master) > 0) {
      continue;
    }
    master.next_dial = later(now, master_retry);
    const bool on_loopback = rendezvous::is_loopback(master.named.host);
    Endpoint where{address_to_bind(on_loopback ? master.address : own.host().member().address(), on_loopback),
                   master.named.port};
    if (master.is_here && !own.host().member().ports().empty()) master.listener = listen_at(where);
    if (!master.listener) connections_.push_back({Link::dial({master.address, master.named.port}, terms_), place});
    if (master.listener && (!own.has_master() || std::cmp_less(place, own.master())))
      own.set_master(static_cast<int>(place));
  }
}

void Mesh::dial_peers(Clock::time_point now) {
  HostIds linked;
  for (const Connection& connection : connections_) linked.insert({connection.peer, connection.dialled});
  std::erase_if(next_dial_, [&](const auto& entry) { return now >= entry.second; });
  for (const wire::Host& host : membership_->wanted_peers()) {
    const bool is_present = membership_->standing_of(host.id()) == Membership::Standing::present;
    if (linked.contains(host.id()) ||
        !next_dial_.emplace(host.id(), later(now, is_present ? peer_retry : master_retry)).second)
      continue;
    connections_.push_back({.link = Link::dial({host.member().address(), host.port()}, terms_), .dialled = host.id()});
    if (connections_.back().link.is_over()) eventfd_write(poke_.get(), 1);
  }
}

void Mesh::send_presence(Clock::time_point now) {
  const std::string content = membership_->own().SerializeAsString();
  const bool is_news = std::exchange(last_sent_, content) != content;
  const bool is_due = is_news || now >= next_heartbeat_;
  if (is_due) next_heartbeat_ = later(now, std::min(timeout_ / 8, Seconds(0.5)));
  has_news_ |= is_news;
  for (Connection& connection : connections_) {
    // A caller speaks only once it has been let in, so that a refusal reaches it whole.
    const bool is_caller = connection.master || connection.dialled != 0;
    if (connection.link.state() != Link::State::open || (is_caller && connection.peer == 0)) continue;
    const bool is_first = !std::exchange(connection.has_greeted, true);
    if (!(std::exchange(connection.owes_echo, false) || is_due || is_first)) continue;
    wire::Presence message = membership_->message_for(connection.peer, Clock::now());
    message.set_is_news(is_news || is_first);
    connection.link.send(message.SerializeAsString());
  }
}

}  // namespace paddle_dp::launcher
