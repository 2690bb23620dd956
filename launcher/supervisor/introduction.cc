#include "launcher/supervisor/introduction.h"

#include <fmt/core.h>

#include "collectives/rendezvous/proof.h"
#include "collectives/rendezvous/secret.h"

namespace paddle_dp::launcher {
namespace {

OwnAddress address_towards_master(const Plan& plan, const std::string& master_name) {
  const Cluster& cluster = plan.cluster;
  const std::string chosen = rendezvous::chosen_address();
  if (cluster.launchers == 1) return {rendezvous::loopback_address};
  const auto unknown = [](std::string_view whose, const std::string& name) {
    return OwnAddress{.obstacle =
                          fmt::format("{} name '{}' is unknown on {}", whose, name, rendezvous::this_host_name())};
  };
  const std::string master = rendezvous::resolve(master_name);
  if (master.empty()) return unknown("the master's", master_name);
  if (!chosen.empty()) return {chosen};
  // One --host or POD_IP cannot be right for all the hosts that mpirun or srun hands it to.
  if (!cluster.is_task && (!plan.options.host.empty() || !cluster.hosts.empty())) {
    const std::string name =
        plan.options.host.empty() ? cluster.hosts.at(cluster.index.value_or(0)) : plan.options.host;
    const std::string address = rendezvous::resolve(name);
    if (address.empty()) return unknown("this host's", name);
    if (!rendezvous::is_loopback(address) || rendezvous::is_loopback(name)) return {address};
  }
  if (const std::string address = rendezvous::address_towards(master); !address.empty()) return {address};
  return {.obstacle = fmt::format("{} has no route to the master {}", rendezvous::this_host_name(), master_name)};
}

}  // namespace

std::string find_secret(const Plan& plan) {
  if (!plan.options.secret_file.empty()) return rendezvous::read_secret_file(plan.options.secret_file);
  if (std::string given = rendezvous::given_secret(plan.environment); !given.empty()) return given;
  if (plan.cluster.launchers == 1) return rendezvous::random_token();
  return rendezvous::is_loopback(plan.cluster.master.host) ? "" : rendezvous::home_secret(plan.environment);
}

std::string rank_token(const std::string& secret, const std::string& salt) {
  return rendezvous::keyed_hash(secret, {"ranks", salt});
}

OwnAddress find_own_address(const Plan& plan) {
  const Cluster& cluster = plan.cluster;
  OwnAddress own = address_towards_master(plan, cluster.master.host);
  if (!cluster.is_elastic() || rendezvous::is_loopback(cluster.master.host)) return own;
  // Any master may be missing, and a master's name often stands for loopback on that host itself.
  bool is_a_master = false;
  for (const Endpoint& master : cluster.masters) {
    own = address_towards_master(plan, master.host);
    if (!own.address.empty() && !rendezvous::is_loopback(own.address)) return own;
    is_a_master |= !own.address.empty();
  }
  return is_a_master ? OwnAddress{.address = rendezvous::outside_address(), .is_guess = true} : own;
}

FileDescriptor reserve_port(int& port) {
  rendezvous::SocketAddress address = rendezvous::SocketAddress::of({rendezvous::any_address, port});
  FileDescriptor socket(::socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int reuse = port != 0 ? 1 : 0;
  setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  if (bind(socket.get(), address.get(), address.length) != 0 ||
      getsockname(socket.get(), address.get(), &address.length) != 0) {
    return {};
  }
  port = address.endpoint().port;
  return socket;
}

}  // namespace paddle_dp::launcher
