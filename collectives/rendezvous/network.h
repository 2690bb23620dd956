#pragma once

#include <string>
#include <string_view>

// This host's names and IPv4 addresses. Nothing here sends a packet, except to look up a host name.
namespace paddle_dp::rendezvous {

inline constexpr const char* loopback_address = "127.0.0.1";
inline constexpr const char* any_address = "0.0.0.0";

struct Endpoint {
  std::string host;
  int port = 0;

  /// Throws `InvalidArgument` unless `text` is `host:port`.
  static Endpoint parse(std::string_view text);
  std::string text() const;
};

std::string this_host_name();

/// Equal for processes that can share memory and loopback: the boot id and the network namespace.
std::string this_host_id();

/// Whether `host` is literally `localhost` or 127.x.x.x.
bool is_loopback(std::string_view host);

/// The address of `host`, or "" if the name is unknown.
std::string resolve(const std::string& host);

/// Whether `host` is this host's name, or stands for one of its addresses.
bool is_this_host(const std::string& host);

/// This host's address on the route to `host`, or "" if there is none.
std::string address_towards(const std::string& host);

/// The address of `PADDLE_DP_INTERFACE`, or "" if that is unset. Throws `InvalidArgument` if it has none.
std::string chosen_address();

/// An address for other hosts to call: the chosen one, else the host name's, else the first that is not loopback.
std::string outside_address();

/// The name of the interface that has `address`, or "".
std::string interface_with(const std::string& address);

/// Whether gRPC's `peer`, such as "ipv4:127.0.0.1:4711", is a socket of another user on this host.
bool is_another_users(std::string_view peer);

/// A port that follows from `job_name` alone, below the range that Linux hands out.
int port_for(std::string_view job_name);

/// 128 random bits in hexadecimal.
std::string random_token();

/// Compares in a time that does not tell where they differ.
bool same_token(std::string_view given, std::string_view expected);

}  // namespace paddle_dp::rendezvous
