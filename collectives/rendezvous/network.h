#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>

#include "collectives/rendezvous/proof.h"

// This host's names and addresses, which are IPv4 or IPv6 in their usual notation. Nothing here sends a packet, except
// to look up a host name.
namespace paddle_dp::rendezvous {

inline constexpr const char* loopback_address = "127.0.0.1";
/// gRPC takes this for all addresses, of IPv6 too.
inline constexpr const char* any_address = "0.0.0.0";

struct Endpoint {
  /// An IPv6 address has no brackets here.
  std::string host;
  int port = 0;

  /// Reads `host:port` or `[IPv6 address]:port`, and with a `default_port` also a host or an address alone. Throws
  /// `InvalidArgument` for anything else.
  static Endpoint parse(std::string_view text, std::optional<int> default_port = std::nullopt);
  std::string text() const;
};

/// An endpoint as the system's socket calls take it. It can be copied as bytes.
struct SocketAddress {
  /// An IPv4 address takes less room, and has its family and port at the same places.
  sockaddr_in6 storage{};
  socklen_t length = sizeof storage;

  /// Of the family `AF_UNSPEC`, which no socket has, unless the host is an address.
  static SocketAddress of(const Endpoint& endpoint);
  Endpoint endpoint() const;
  int family() const { return storage.sin6_family; }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

std::string this_host_name();

/// Equal for processes that can share memory and loopback: the boot id and the network namespace.
std::string this_host_id();

/// Whether `host` is literally `localhost`, 127.x.x.x or ::1.
bool is_loopback(std::string_view host);

/// The address of `host`, or "" if the name is unknown. Of several, one to which this host has a route, IPv4 first.
std::string resolve(const std::string& host);

/// Whether `host` is this host's name, or stands for one of its addresses.
bool is_this_host(const std::string& host);

/// This host's address on the route to `host`, or "" if there is none.
std::string address_towards(const std::string& host);

/// The address of `PADDLE_DP_INTERFACE`, IPv4 first, or "" if that is unset. Throws `InvalidArgument` if it has none.
std::string chosen_address();

/// An address for other hosts to call: the chosen one, else the host name's, else the first that is not loopback.
std::string outside_address();

/// The name of the interface that has `address`, or "".
std::string interface_with(const std::string& address);

/// The owner of a socket on another host is unknown.
enum class Owner { this_user, another_user, unknown };

/// Who owns the socket that gRPC calls `peer`, such as "ipv4:127.0.0.1:4711" or "ipv6:%5B::1%5D:4711". A listener gives
/// its `own_port`, since a caller's port may serve other connections too.
Owner owner_of_peer(std::string_view peer, std::optional<int> own_port = std::nullopt);

/// A port that follows from `job_name` alone, below the range that Linux hands out.
int port_for(std::string_view job_name);

}  // namespace paddle_dp::rendezvous
