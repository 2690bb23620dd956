#include "collectives/shm/handover.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include <paddle_dp/communicator.h>

#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

// `attach` is bind or connect. The result is empty if that fails.
template <class Attach>
FileDescriptor abstract_socket(uint64_t id, Attach attach) {
  const std::string name = fmt::format("paddle_dp-{:016x}", id);
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  FileDescriptor end(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (attach(end.get(), reinterpret_cast<sockaddr*>(&address), length) != 0) return {};
  return end;
}

bool is_same_user(const FileDescriptor& socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0 && peer.uid == geteuid()) return true;
  log_warning("refused to share memory with process {} of user {}", peer.pid, peer.uid);
  return false;
}

[[noreturn]] void fail_to_share(const Topology& topology, int local_peer, std::string_view what) {
  const int peer = topology.local_ranks()[local_peer];
  throw CommunicationError(
      fmt::format("rank {}: cannot set up shared memory: {} {}", topology.rank, topology.describe(peer), what),
      topology.rank, peer);
}

// A segment's id, with room for its descriptor.
struct Parcel {
  uint64_t id = 0;
  iovec body{.iov_base = &id, .iov_len = sizeof id};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr message{.msg_iov = &body, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
};

}  // namespace

Handover::Handover(bool listens) {
  if (!listens) return;
  listener_ = abstract_socket(address_, bind);
  if (!listener_ || listen(listener_.get(), SOMAXCONN) != 0) fail_with_errno("cannot listen for this host's ranks");
}

void Handover::connect(const Topology& topology, uint64_t leader, const std::string& ticket,
                       Clock::time_point deadline) {
  const FileDescriptor listener = std::move(listener_);
  if (topology.local_rank == 0) {
    members_ = admit_members(listener, topology.local_size(), ticket, is_same_user, deadline);
    for (int member = 1; member < topology.local_size(); ++member) {
      if (!members_[member]) fail_to_share(topology, member, "did not connect in time");
    }
    return;
  }
  leader_ = abstract_socket(leader, ::connect);
  if (!leader_) fail_to_share(topology, 0, "is gone");
  if (!is_same_user(leader_)) fail_to_share(topology, 0, "belongs to another user");
  if (!introduce(leader_, ticket, topology.local_rank, deadline)) {
    fail_to_share(topology, 0, "is gone, or has refused this process for its user or its job token");
  }
}

void Handover::meet(const Topology& topology, Clock::time_point deadline) const {
  if (leader_ && !(send_message(leader_, "") && receive_message(leader_, deadline))) {
    fail_to_share(topology, 0, "is gone, or has lost another rank");
  }
  for (int member = 1; member < std::ssize(members_); ++member) {
    if (!receive_message(members_[member], deadline)) fail_to_share(topology, member, "is gone or stuck");
  }
  for (int member = 1; member < std::ssize(members_); ++member) send_message(members_[member], "");
}

void Handover::send(int local_peer, const std::string& message) const {
  send_message(local_peer == 0 ? leader_ : members_[local_peer], message);
}

std::string Handover::receive(const Topology& topology, int local_peer, Clock::time_point deadline) const {
  std::optional<std::string> message = receive_message(local_peer == 0 ? leader_ : members_[local_peer], deadline);
  if (message) return std::move(*message);
  const int peer = topology.local_ranks()[local_peer];
  throw CommunicationError(fmt::format("rank {}: cannot connect the hosts: {} is gone, or cannot reach them",
                                       topology.rank, topology.describe(peer)),
                           topology.rank, peer);
}

std::shared_ptr<Segment> Handover::offer(int64_t bytes) const {
  std::shared_ptr<Segment> segment = Segment::create(bytes);
  Parcel parcel{.id = segment->id()};
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  header->cmsg_len = CMSG_LEN(sizeof(int));
  const int descriptor = segment->descriptor();
  std::memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
  for (int member = 1; member < std::ssize(members_); ++member) {
    const bool sent = TEMP_FAILURE_RETRY(sendmsg(members_[member].get(), &parcel.message, MSG_NOSIGNAL)) > 0;
    if (!sent && errno != EPIPE && errno != ECONNRESET) fail_with_errno("cannot hand over shared memory");
  }
  return segment;
}

std::shared_ptr<Segment> Handover::take(Clock::time_point deadline) const {
  Parcel parcel;
  const bool received = wait_until_readable(leader_, deadline) &&
                        TEMP_FAILURE_RETRY(recvmsg(leader_.get(), &parcel.message, MSG_CMSG_CLOEXEC)) > 0;
  const cmsghdr* header = received ? CMSG_FIRSTHDR(&parcel.message) : nullptr;
  require<Error>(header != nullptr, "cannot take over shared memory: {}",
                 received ? "this process has too many open files" : "this host's first rank is gone or stuck");
  int descriptor = -1;
  std::memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
  return Segment::open(FileDescriptor(descriptor), parcel.id);
}

}  // namespace paddle_dp
