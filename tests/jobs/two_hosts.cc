#include "tests/jobs/two_hosts.h"

#include <fmt/core.h>

namespace paddle_dp::test {

void TwoHosts::SetUp() {
  if (run(shell("unshare --net --uts --mount ip link add eth0 type veth peer eth1")).status != 0) {
    GTEST_SKIP() << "this user cannot make network namespaces";
  }
  // What ssh is to a cluster. Like ssh, it passes no variable on.
  const std::string remote_shell = folder_.write("remote-shell", fmt::format(R"sh(#!/bin/sh
host=$1; shift
exec nsenter -t "$(cat "{}/$host.pid")" -n -u -m env -i PATH="$PATH" HOME=/nonexistent sh -c "$*"
)sh",
                                                                             folder_.path().string()));
  std::filesystem::permissions(remote_shell, std::filesystem::perms::owner_all);

  for (const int host : {1, 2}) {
    const std::string name = fmt::format("h{}", host);
    folder_.write(name + ".hosts",
                  fmt::format("127.0.0.1 localhost\n127.0.1.1 h{0}\n10.77.0.{1} h{1}\n", host, 3 - host));
    const Words hold =
        shell("hostname $0 && mount --bind $0.hosts /etc/hosts && echo $$ >$0.pid && echo up && exec sleep 600");
    processes_
        .emplace_back(Words{"unshare", "--net", "--uts", "--mount"} + hold + Words{name},
                      RunOptions{.directory = folder_.path()})
        .wait_for_output("up");
  }
  ASSERT_THAT(run_on(1, shell("ip link add eth0 type veth peer eth0 netns $(cat h2.pid)")), Ended(0, ""));
  for (const int host : {1, 2}) {
    const auto set_up =
        fmt::format("ip addr add 10.77.0.{}/24 dev eth0 && ip link set eth0 up && ip link set lo up", host);
    ASSERT_THAT(run_on(host, shell(set_up)), Ended(0, ""));
  }
}

void TwoHosts::TearDown() {
  while (!processes_.empty()) processes_.pop_back();
}

Process& TwoHosts::start_on(int host, const Words& command, Environment environment) {
  environment.emplace("HOME", folder_.path());
  environment.emplace("OMPI_MCA_plm_rsh_agent", folder_ / "remote-shell");
  const std::string holder = split_list(read_file(folder_ / fmt::format("h{}.pid", host))).at(0);
  return processes_.emplace_back(Words{"nsenter", "-t", holder, "-n", "-u", "-m", "-w"} + command,
                                 RunOptions{std::move(environment)});
}

Outcome TwoHosts::run_on(int host, const Words& command, const Environment& environment) {
  return start_on(host, command, environment).wait();
}

Process& TwoHosts::launch_on(int host, const std::string& flags, const Words& program) {
  return start_on(host, launch_command(fmt::format("--ips h1,h2 --log_dir log{} {}", host, flags), program));
}

void TwoHosts::cut_link() {
  for (const int host : {1, 2}) {
    // A frame for an address that nobody has is dropped on arrival.
    const auto misdirect = fmt::format("ip neigh replace 10.77.0.{} lladdr 02:00:00:00:00:99 dev eth0", 3 - host);
    ASSERT_THAT(run_on(host, shell(misdirect)), Ended(0, ""));
  }
}

}  // namespace paddle_dp::test
