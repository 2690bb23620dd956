#include "collectives/rendezvous/network.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <random>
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

std::string dotted(const sockaddr* address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, text.data(), text.size());
}

std::vector<Interface> interfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) fail_with_errno("cannot list the network interfaces");
  std::vector<Interface> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET && (entry->ifa_flags & IFF_UP) != 0) {
      found.push_back({entry->ifa_name, dotted(entry->ifa_addr)});
    }
  }
  freeifaddrs(list);
  return found;
}

}  // namespace

Endpoint Endpoint::parse(std::string_view text) {
  const size_t colon = text.find(':');
  require(colon != std::string_view::npos && colon > 0 && colon == text.rfind(':'),
          "the address '{}' must be host:port, with a host name or an IPv4 address", text);
  const int port = parse_count(text.substr(colon + 1), fmt::format("the port of '{}'", text));
  require(port <= 65535, "the port of '{}' must be at most 65535", text);
  return {std::string(text.substr(0, colon)), port};
}

std::string Endpoint::text() const { return fmt::format("{}:{}", host, port); }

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

bool is_loopback(std::string_view host) { return host == "localhost" || host.starts_with("127."); }

std::string resolve(const std::string& host) {
  const addrinfo hints{.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return "";
  std::string address = dotted(found->ai_addr);
  freeaddrinfo(found);
  return address;
}

bool is_this_host(const std::string& host) {
  if (host == this_host_name()) return true;
  const std::string address = resolve(host);
  return is_loopback(address) || !interface_with(address).empty();
}

std::string address_towards(const std::string& host) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(9)};
  if (inet_pton(AF_INET, resolve(host).c_str(), &address.sin_addr) != 1) return "";
  // Connecting a datagram socket only picks a route.
  const FileDescriptor probe(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t length = sizeof address;
  if (connect(probe.get(), generic, length) != 0 || getsockname(probe.get(), generic, &length) != 0) return "";
  return dotted(generic);
}

std::string chosen_address() {
  const std::string& wanted = settings().interface;
  if (wanted.empty()) return "";
  std::vector<std::string> names;
  for (const Interface& interface : interfaces()) {
    if (interface.name == wanted) return interface.address;
    names.push_back(interface.name);
  }
  fail("PADDLE_DP_INTERFACE is '{}', but the interfaces of {} that are up with an IPv4 address are: {}", wanted,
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

bool is_another_users(std::string_view peer) {
  const std::vector<std::string> parts = split_list(peer, ":");
  in_addr address{};
  if (parts.size() != 3 || inet_pton(AF_INET, parts[1].c_str(), &address) != 1) return false;
  // The kernel lists this host's sockets, and gRPC's IPv4 ones among those of IPv6.
  const std::string wanted = fmt::format("{:08X}:{:04X}", address.s_addr, parse_count(parts[2], "a peer's port"));
  for (const char* path : {"/proc/net/tcp6", "/proc/net/tcp"}) {
    std::ifstream table(path);
    for (std::string line; std::getline(table, line);) {
      if (line.find(wanted) == std::string::npos) continue;
      const std::vector<std::string> fields = split_list(line, " ");
      const bool established = fields.at(3) == "01";
      if (established && fields.at(1).ends_with(wanted)) return fields.at(7) != std::to_string(geteuid());
    }
  }
  return false;
}

int port_for(std::string_view job_name) {
  return 20000 + static_cast<int>(XXH64(job_name.data(), job_name.size(), 0) % 9000);
}

std::string random_token() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}{:08x}{:08x}", random(), random(), random(), random());
}

bool same_token(std::string_view given, std::string_view expected) {
  return given.size() == expected.size() && CRYPTO_memcmp(given.data(), expected.data(), given.size()) == 0;
}

}  // namespace paddle_dp::rendezvous
