#include "collectives/hosts/watch.h"

#include <poll.h>
#include <pthread.h>

#include <set>

#include <nlohmann/json.hpp>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds routine_pause{200};
constexpr milliseconds silent_too_long{1000};
// A process may exit after its last call without a word, while the others are still finishing that call.
constexpr milliseconds grace_after_exit{400};
constexpr milliseconds longest_farewell{10'000};
constexpr milliseconds farewell_pause{2};

}  // namespace

class Watch::OwnSocket {
 public:
  explicit OwnSocket(FileDescriptor socket) : file(std::move(socket)) {
    const std::scoped_lock lock(all().mutex);
    all().descriptors.insert(file.get());
  }
  ~OwnSocket() {
    const std::scoped_lock lock(all().mutex);
    all().descriptors.erase(file.get());
  }

  const FileDescriptor file;

 private:
  struct All {
    All() {
      pthread_atfork([] { all().mutex.lock(); }, [] { all().mutex.unlock(); }, close_in_child);
    }
    std::mutex mutex;
    std::set<int> descriptors;
  };

  static All& all() {
    static All& sockets = *new All;
    return sockets;
  }
  static void close_in_child() {
    for (const int descriptor : all().descriptors) close(descriptor);
    all().descriptors.clear();
    all().mutex.unlock();
  }
};

void Watch::Status::add(const Status& other) {
  if (other.slowest.is_behind(slowest)) slowest = other.slowest;
  if (other.departure && (!departure || other.departure->position.progress < departure->position.progress))
    departure = other.departure;
  if (!failure) failure = other.failure;
}

std::string Watch::Status::pack() const {
  nlohmann::json fields{{"slowest", {slowest.rank, slowest.progress, slowest.is_waiting}}};
  if (departure) fields["departure"] = {departure->position.rank, departure->position.progress, departure->orderly};
  if (failure) fields["failure"] = {failure->peer, failure->cause};
  std::string packed;
  nlohmann::json::to_cbor(fields, packed);
  return packed;
}

Watch::Status Watch::Status::unpack(const std::string& packed) {
  nlohmann::json fields = nlohmann::json::from_cbor(packed);
  Status status{.slowest = {fields["slowest"][0], fields["slowest"][1], fields["slowest"][2]}};
  if (const nlohmann::json& gone = fields["departure"]; !gone.is_null())
    status.departure = {{gone[0], gone[1]}, gone[2]};
  if (const nlohmann::json& bad = fields["failure"]; !bad.is_null()) status.failure = {bad[0], bad[1]};
  return status;
}

Watch::Watch(Monitor& monitor, std::vector<FileDescriptor> sockets, std::function<void()> on_tick)
    : monitor_(monitor), is_hub_(monitor.topology().rank == 0), on_tick_(std::move(on_tick)) {
  for (int host = 0; host < std::ssize(sockets); ++host) {
    const int leader = monitor.topology().leader_of(host);
    if (sockets[host])
      peers_.push_back({leader, std::make_shared<OwnSocket>(std::move(sockets[host])), {.slowest = {leader, 0}}});
  }
  thread_ = std::thread(&Watch::serve, this);
}

Watch::~Watch() {
  monitor_.leave();
  {
    const std::scoped_lock lock(mutex_);
    leaving_ = true;
  }
  woken_.notify_one();
  thread_.join();
}

void Watch::serve() {
  std::unique_lock lock(mutex_);
  while (!woken_.wait_for(lock, Monitor::interval, [&] { return leaving_; })) {
    lock.unlock();
    tick();
    lock.lock();
  }
  for (const auto deadline = Clock::now() + longest_farewell; Clock::now() < deadline;
       std::this_thread::sleep_for(farewell_pause)) {
    const Status group = tick();
    const bool hub_is_gone = !is_hub_ && !peers_[0].socket;
    const bool one_has_died = group.departure && group.departure->position.progress < monitor_.progress();
    if (group.failure || hub_is_gone || one_has_died || group.slowest.progress >= monitor_.progress()) return;
  }
}

Watch::Status Watch::tick() {
  listen_to_peers();
  const Status here{monitor_.slowest_here(), monitor_.departure_here(), monitor_.failure()};
  Status group = here;
  for (const Peer& peer : peers_) group.add(status_of(peer));
  monitor_.post_slowest(group.slowest);
  if (group.departure) monitor_.post_departure(*group.departure);
  if (group.failure) monitor_.report(*group.failure);
  const std::string news = (is_hub_ ? group : here).pack();
  for (Peer& peer : peers_) tell(peer, news, group.failure || group.departure);
  on_tick_();
  return group;
}

void Watch::listen_to_peers() {
  std::vector<pollfd> sockets;
  sockets.reserve(peers_.size());
  for (const Peer& peer : peers_)
    sockets.push_back({.fd = peer.socket ? peer.socket->file.get() : -1, .events = POLLIN});
  if (poll(sockets.data(), sockets.size(), 0) <= 0) return;
  for (size_t i = 0; i < peers_.size(); ++i) {
    Peer& peer = peers_[i];
    while (sockets[i].revents != 0 && peer.socket && wait_until_readable(peer.socket->file, Clock::now())) {
      const std::optional<std::string> message = receive_message(peer.socket->file, Clock::now() + longest_farewell);
      if (message) {
        peer.status = Status::unpack(*message);
      } else {
        lose(peer, peer.send_error != 0 ? peer.send_error : errno);
      }
      peer.heard = Clock::now();
      peer.has_spoken = true;
    }
  }
}

void Watch::lose(Peer& peer, int error) {
  peer.socket = {};
  if (error == ECONNRESET || error == EPIPE || peer.status.failure) return;
  peer.status.failure = {
      peer.leader, fmt::format("{} does not answer: the host has died, or the link to it is cut ({})",
                               monitor_.topology().describe(peer.leader), std::generic_category().message(error))};
}

// What a peer has said, corrected by what its silence says.
Watch::Status Watch::status_of(const Peer& peer) const {
  Status status = peer.status;
  const Clock::duration silence = Clock::now() - peer.heard;
  if (peer.socket && silence > silent_too_long) status.slowest = {peer.leader, -1};
  if (!peer.socket && silence > grace_after_exit && !status.departure) status.departure = Departure{{peer.leader, 0}};
  return status;
}

void Watch::tell(Peer& peer, const std::string& status, bool is_urgent) const {
  const bool is_due = peer.has_spoken && (is_hub_ || Clock::now() - peer.heard >= routine_pause);
  if (!peer.socket || !(is_due || (is_urgent && status != peer.last_sent))) return;
  if (!send_message(peer.socket->file, status) && peer.send_error == 0) peer.send_error = errno;
  peer.last_sent = status;
  peer.has_spoken = false;
}

}  // namespace paddle_dp
