#include "collectives/hosts/star.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>

#include <nlohmann/json.hpp>
#include <paddle_dp/communicator.h>

#include "collectives/hosts/admission.h"
#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

FileDescriptor tcp_socket(int family) { return FileDescriptor(socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0)); }

void set_option(const FileDescriptor& socket, int level, int option, int value) {
  if (setsockopt(socket.get(), level, option, &value, sizeof value) != 0) fail_with_errno("cannot set up a socket");
}

void notice_silence(const FileDescriptor& socket, Seconds link_timeout) {
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  for (const int option : {TCP_NODELAY, TCP_KEEPIDLE, TCP_KEEPINTVL}) set_option(socket, IPPROTO_TCP, option, 1);
  set_option(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, static_cast<int>(link_timeout.count() * 1000));
}

// CBOR takes any bytes for a string.
std::string pack_texts(const std::vector<std::string>& texts) {
  std::string packed;
  nlohmann::json::to_cbor(texts, packed);
  return packed;
}

std::vector<std::string> unpack_texts(const std::string& packed) { return nlohmann::json::from_cbor(packed); }

}  // namespace

Star::Star(Topology topology, const std::string& bind_address) : topology_(std::move(topology)) {
  if (topology_.rank != 0) return;
  address_ = StarAddress::of({bind_address, 0});
  listener_ = tcp_socket(address_.family());
  if (bind(listener_.get(), address_.get(), address_.length) != 0 || listen(listener_.get(), SOMAXCONN) != 0 ||
      getsockname(listener_.get(), address_.get(), &address_.length) != 0) {
    fail_with_errno("cannot listen at {} for the other hosts", bind_address);
  }
}

void Star::connect(StarAddress hub, const std::string& ticket, Seconds link_timeout, Clock::time_point deadline) {
  if (topology_.rank == 0) {
    sockets_ = admit_hosts(std::exchange(listener_, {}), topology_.host_count(), ticket, deadline);
    for (int host = 1; host < topology_.host_count(); ++host) {
      if (!sockets_[host]) fail_with(host, "did not connect in time");
      notice_silence(sockets_[host], link_timeout);
    }
    return;
  }
  const FileDescriptor& socket = sockets_.emplace_back(tcp_socket(hub.family()));
  notice_silence(socket, link_timeout);
  if (TEMP_FAILURE_RETRY(::connect(socket.get(), hub.get(), hub.length)) != 0 ||
      !introduce_host(socket, ticket, topology_.host(), deadline)) {
    const std::string cause = std::generic_category().message(errno);
    fail_with(0, fmt::format("cannot be reached at {}: {}; PADDLE_DP_INTERFACE chooses the network",
                             hub.endpoint().text(), cause));
  }
}

std::vector<std::string> Star::all_to_all(const std::vector<std::string>& texts, Clock::time_point deadline) const {
  if (topology_.rank != 0) {
    send_message(sockets_[0], pack_texts(texts));
    return unpack_texts(receive_from(0, deadline));
  }
  const int hosts = topology_.host_count();
  std::vector<std::vector<std::string>> for_host(hosts);
  for (int sender = 0; sender < hosts; ++sender) {
    std::vector<std::string> sent = sender == 0 ? texts : unpack_texts(receive_from(sender, deadline));
    for (int host = 0; host < hosts; ++host) for_host[host].push_back(std::move(sent.at(host)));
  }
  for (int host = 1; host < hosts; ++host) send_message(sockets_[host], pack_texts(for_host[host]));
  return for_host[0];
}

std::string Star::receive_from(int host, Clock::time_point deadline) const {
  std::optional<std::string> message = receive_message(sockets_[host], deadline);
  if (!message) fail_with(host, "is gone or stuck");
  return std::move(*message);
}

void Star::fail_with(int host, const std::string& what) const {
  const int peer = topology_.leader_of(host);
  throw CommunicationError(
      fmt::format("rank {}: cannot connect the hosts: {} {}", topology_.rank, topology_.describe(peer), what),
      topology_.rank, peer);
}

}  // namespace paddle_dp
