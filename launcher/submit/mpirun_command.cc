#include "launcher/submit/mpirun_command.h"

#include <unistd.h>

#include <algorithm>

#include <fmt/format.h>

#include "collectives/rendezvous/network.h"
#include "launcher/submit/setup.h"
#include "launcher/supervisor/program.h"
#include "runtime/base/terminal.h"

namespace paddle_dp::launcher {
namespace {

bool is_forwarded(const std::string& name) {
  const Words prefixes{"PADDLE_", "NCCL_", "GLOO_", "FLAGS_", "GLOG_", "OMP_", "CUDA_", "XPU_", "PYTHON", "TORCH_"};
  return name == "PATH" || name == "LD_LIBRARY_PATH" ||
         std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

}  // namespace

std::string without_user(const std::string& host) { return host.substr(host.find('@') + 1); }

std::string address_for(const std::vector<HostSlots>& hosts) {
  if (std::string chosen = rendezvous::chosen_address(); !chosen.empty()) return chosen;
  for (const HostSlots& host : hosts) {
    if (rendezvous::is_this_host(without_user(host.name))) continue;
    // The name may be one that only ssh knows.
    const std::string address = rendezvous::address_towards(without_user(host.name));
    return address.empty() ? rendezvous::outside_address() : address;
  }
  return rendezvous::loopback_address;
}

Environment mpirun_environment(const Options& options, Environment environment) {
  environment["PADDLE_DP_JOB_TOKEN"] = rendezvous::random_token();
  // The launchers share the cores out. As a variable, it yields to a --bind-to of the user's.
  environment.emplace("OMPI_MCA_hwloc_base_binding_policy", "none");
  environment.emplace("PRTE_MCA_hwloc_default_binding_policy", "none");  // Its name from Open MPI 5 on.
  // A rank that fails skips MPI_Finalize, and the verdict says more about that than mpirun can.
  environment.emplace("OMPI_MCA_orte_allowed_exit_without_sync", "1");
  // Behind mpirun, a rank cannot tell where its output goes.
  if (can_redraw_lines(STDOUT_FILENO)) environment.emplace("PADDLE_DP_PROGRESS", "live");
  if (!options.interface.empty()) environment["OMPI_MCA_oob_tcp_if_include"] = options.interface;
  return environment;
}

Words mpirun_command(const Options& options, const Environment& environment, const std::vector<HostSlots>& hosts,
                     const Words& added) {
  int launchers = 0;
  for (const HostSlots& host : hosts) launchers += host.slots.value_or(1);
  Words slots;
  slots.reserve(hosts.size());
  for (const HostSlots& host : hosts) slots.push_back(fmt::format("{}:{}", host.name, host.slots.value_or(1)));
  Words command{"mpirun", "-np", std::to_string(launchers), "--host", fmt::to_string(fmt::join(slots, ","))};
  if (geteuid() == 0) command.emplace_back("--allow-run-as-root");
  for (const auto& [name, value] : environment) {
    if (is_forwarded(name)) append(command, {"-x", name});
  }
  for (const std::string& line : options.mpirun_args) append(command, split_words(line));
  if (!options.setup.empty()) append(command, {"bash", "-c", setup_script(options.setup) + R"(exec "$0" "$@")"});
  command.push_back(launcher_path());
  Words dropped{"--hostfile", "--mpirun_args", "--setup", "--secret_file", "--dry_run"};
  append(dropped, added);
  append(command, shield(restate(options, dropped, added)));
  return command;
}

}  // namespace paddle_dp::launcher
