#include "collectives/rendezvous/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <vector>

#include <fmt/format.h>
#include <xxhash.h>

#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "runtime/base/file_descriptor.h"
#include "runtime/base/settings.h"

namespace paddle_dp::rendezvous {
namespace {

struct Interface {
  std::string name;
  std::string address;
};

std::string address_text(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t length = address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
  getnameinfo(address, length, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

bool is_ipv4(std::string_view address) { return address.find(':') == std::string_view::npos; }

std::string without_brackets(std::string_view host) {
  return std::string(host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host);
}

// A link-local IPv6 address means nothing without the name of an interface, which differs from host to host.
bool is_usable(const sockaddr* address) {
  if (address == nullptr) return false;
  if (address->sa_family != AF_INET6) return address->sa_family == AF_INET;
  return !IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
}

// One entry for each address, those of IPv4 first.
std::vector<Interface> interfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) fail_with_errno("cannot list the network interfaces");
  std::vector<Interface> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (is_usable(entry->ifa_addr) && (entry->ifa_flags & IFF_UP) != 0) {
      found.push_back({entry->ifa_name, address_text(entry->ifa_addr)});
    }
  }
  freeifaddrs(list);
  std::stable_partition(found.begin(), found.end(), [](const Interface& entry) { return is_ipv4(entry.address); });
  return found;
}

std::string source_address_for(const std::string& address) {
  SocketAddress target = SocketAddress::of({address, 9});
  SocketAddress source;
  // Connecting a datagram socket only picks a route.
  const FileDescriptor probe(socket(target.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const bool has_route = connect(probe.get(), target.get(), target.length) == 0 &&
                         getsockname(probe.get(), source.get(), &source.length) == 0;
  return has_route ? source.endpoint().host : "";
}

// As /proc/net/tcp and tcp6 write an endpoint: the address in 32-bit words of this machine's byte order, and the port.
std::string kernel_notation(const Endpoint& endpoint) {
  std::array<uint32_t, 4> words{};
  const bool is_short = is_ipv4(endpoint.host);
  inet_pton(is_short ? AF_INET : AF_INET6, endpoint.host.c_str(), words.data());
  return fmt::format("{:08X}:{:04X}", fmt::join(words.begin(), words.begin() + (is_short ? 1 : 4), ""), endpoint.port);
}

// gRPC names a peer by a URI, in which it may escape the brackets, and may add a zone after "%25".
Endpoint endpoint_of_peer(std::string_view peer) {
  const size_t scheme_end = peer.find(':');
  const size_t host_end = peer.rfind(':');
  std::string_view host = peer.substr(scheme_end + 1, host_end - scheme_end - 1);
  if (host.starts_with("%5B")) host.remove_prefix(3);
  if (host.starts_with('[')) host.remove_prefix(1);
  host = host.substr(0, host.find_first_of("%]"));
  return {std::string(host), std::atoi(std::string(peer.substr(host_end + 1)).c_str())};
}

}  // namespace

Endpoint Endpoint::parse(std::string_view text, std::optional<int> default_port) {
  const size_t colon = text.rfind(':');
  const bool has_port = colon != std::string_view::npos && (colon == text.find(':') || text[colon - 1] == ']');
  Endpoint endpoint{without_brackets(has_port ? text.substr(0, colon) : text), default_port.value_or(0)};
  require((has_port || default_port) && !endpoint.host.empty() &&
              (is_ipv4(endpoint.host) || SocketAddress::of(endpoint).family() == AF_INET6),
          "the address '{}' must be host:port, with an IPv6 address in brackets as in [fd00::1]:29500", text);
  if (has_port) endpoint.port = parse_count(text.substr(colon + 1), fmt::format("the port of '{}'", text));
  require(endpoint.port <= 65535, "the port of '{}' must be at most 65535", text);
  return endpoint;
}

std::string Endpoint::text() const {
  return is_ipv4(host) ? fmt::format("{}:{}", host, port) : fmt::format("[{}]:{}", without_brackets(host), port);
}

SocketAddress SocketAddress::of(const Endpoint& endpoint) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  SocketAddress address;
  if (getaddrinfo(endpoint.host.c_str(), std::to_string(endpoint.port).c_str(), &hints, &found) != 0) return address;
  address.length = std::min(address.length, found->ai_addrlen);
  std::memcpy(&address.storage, found->ai_addr, address.length);
  freeaddrinfo(found);
  return address;
}

Endpoint SocketAddress::endpoint() const {
  return {address_text(reinterpret_cast<const sockaddr*>(&storage)), ntohs(storage.sin6_port)};
}

std::string this_host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string this_host_id() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return boot + std::filesystem::read_symlink("/proc/thread-self/ns/net").string();
}

bool is_loopback(std::string_view host) {
  if (host == "localhost") return true;
  // A name such as 127.example.org is no address.
  const std::string address = SocketAddress::of({without_brackets(host)}).endpoint().host;
  return address == "::1" || address.starts_with("127.");
}

std::string resolve(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (getaddrinfo(without_brackets(host).c_str(), nullptr, &hints, &list) != 0) return "";
  std::vector<std::string> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    if (is_usable(entry->ai_addr)) addresses.push_back(address_text(entry->ai_addr));
  }
  freeaddrinfo(list);
  std::stable_partition(addresses.begin(), addresses.end(), is_ipv4);
  for (const std::string& address : addresses) {
    if (!source_address_for(address).empty()) return address;
  }
  return addresses.empty() ? "" : addresses.front();
}

bool is_this_host(const std::string& host) {
  if (host == this_host_name()) return true;
  const std::string address = resolve(host);
  return is_loopback(address) || !interface_with(address).empty();
}

std::string address_towards(const std::string& host) { return source_address_for(resolve(host)); }

std::string chosen_address() {
  const std::string& wanted = settings().interface;
  if (wanted.empty()) return "";
  std::vector<std::string> names;
  for (const Interface& interface : interfaces()) {
    if (interface.name == wanted) return interface.address;
    if (std::ranges::count(names, interface.name) == 0) names.push_back(interface.name);
  }
  fail("PADDLE_DP_INTERFACE is '{}', but the interfaces of {} that are up with an address are: {}", wanted,
       this_host_name(), fmt::join(names, ", "));
}

std::string outside_address() {
  if (std::string chosen = chosen_address(); !chosen.empty()) return chosen;
  std::vector<std::string> addresses;
  for (const Interface& interface : interfaces()) {
    if (!is_loopback(interface.address)) addresses.push_back(interface.address);
  }
  if (addresses.empty()) return loopback_address;
  const auto named = addresses.size() == 1 ? addresses.end() : std::ranges::find(addresses, resolve(this_host_name()));
  return named == addresses.end() ? addresses.front() : *named;
}

std::string interface_with(const std::string& address) {
  for (const Interface& interface : interfaces()) {
    if (interface.address == address) return interface.name;
  }
  return "";
}

Owner owner_of_peer(std::string_view peer, std::optional<int> own_port) {
  const Endpoint endpoint = endpoint_of_peer(peer);
  // The kernel lists this host's sockets, and gRPC's IPv4 ones among those of IPv6.
  const std::string wanted = kernel_notation(endpoint);
  const std::string mapped =
      is_ipv4(endpoint.host) ? kernel_notation({"::ffff:" + endpoint.host, endpoint.port}) : wanted;
  const std::string other_end = own_port ? fmt::format(":{:04X}", *own_port) : "";
  enum Field { local = 1, remote = 2, user = 7, inode = 9 };
  for (const char* path : {"/proc/net/tcp6", "/proc/net/tcp"}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      if (line.find(wanted) == std::string::npos) continue;
      const std::vector<std::string> fields = split_list(line, " ");
      if ((fields.at(local) != wanted && fields.at(local) != mapped) || !fields.at(remote).ends_with(other_end))
        continue;
      // A socket that its process has closed has no inode, and no longer shows its owner.
      if (fields.at(inode) == "0") continue;
      return fields.at(user) == std::to_string(geteuid()) ? Owner::this_user : Owner::another_user;
    }
  }
  return Owner::unknown;
}

int port_for(std::string_view job_name) {
  return 20000 + static_cast<int>(XXH64(job_name.data(), job_name.size(), 0) % 9000);
}

}  // namespace paddle_dp::rendezvous
