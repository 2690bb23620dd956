#include "launcher/plan/cluster.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include "collectives/rendezvous/identity.h"
#include "collectives/rendezvous/names.h"
#include "launcher/plan/slurm_job.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

constexpr int paddle_start_port = 6070;
constexpr int torch_master_port = 29500;

std::optional<Endpoint> requested_master(const Options& options) {
  if (options.master.empty()) return std::nullopt;
  require(!options.master.starts_with("etcd://"),
          "--master {} names etcd, which paddle-launch neither uses nor needs; give the host:port of a launcher",
          options.master);
  require(options.master.find(',') == std::string::npos,
          "--master {} has several addresses, which needs --nnodes MIN:MAX", options.master);
  const std::string text = options.master.substr(options.master.starts_with("http://") ? 7 : 0);
  Endpoint master = Endpoint::parse(text, torch_master_port);
  if (options.master_port != 0) master.port = options.master_port;
  return master;
}

Cluster mpirun_task(const Options& options, const Environment& environment) {
  Cluster cluster{.launchers = count_variable(environment, "OMPI_COMM_WORLD_SIZE").value_or(1),
                  .index = count_variable(environment, "OMPI_COMM_WORLD_RANK"),
                  .is_task = true,
                  .local_task = count_variable(environment, "OMPI_COMM_WORLD_LOCAL_RANK").value_or(0),
                  .local_tasks = count_variable(environment, "OMPI_COMM_WORLD_LOCAL_SIZE").value_or(1),
                  .is_bound = environment.contains("OMPI_MCA_orte_bound_at_launch"),
                  .is_under_mpi = true};
  if (!options.parent.empty()) {
    cluster.master = Endpoint::parse(options.parent);
  } else if (const std::optional<Endpoint> master = requested_master(options)) {
    cluster.master = *master;
  } else {
    require(cluster.local_tasks == cluster.launchers,
            "launchers that mpirun starts on several hosts need --master; or let paddle-launch --hostfile call mpirun");
    cluster.master.port = rendezvous::port_for(variable(environment, "PMIX_NAMESPACE"));
  }
  if (cluster.index != 0 || !options.parent.empty()) cluster.coordinates = Cluster::Coordinates::no;
  return cluster;
}

Cluster slurm_task(const Options& options, const Environment& environment) {
  const Words nodes = rendezvous::expand_host_list(variable(environment, "SLURM_STEP_NODELIST"));
  const int node = count_variable(environment, "SLURM_NODEID").value_or(0);
  const Words masks = split_list(variable(environment, "SLURM_CPU_BIND_LIST"));
  Cluster cluster{.launchers = count_variable(environment, "SLURM_STEP_NUM_TASKS").value_or(1),
                  .index = count_variable(environment, "SLURM_PROCID"),
                  .is_task = true,
                  .local_task = count_variable(environment, "SLURM_LOCALID").value_or(0),
                  .local_tasks = slurm_tasks_on(node, variable(environment, "SLURM_STEP_TASKS_PER_NODE")),
                  .is_bound = std::ranges::adjacent_find(masks, std::not_equal_to()) != masks.end()};
  if (std::ssize(nodes) == cluster.launchers) cluster.hosts = nodes;
  const std::string step = variable(environment, "SLURM_JOB_ID") + "." + variable(environment, "SLURM_STEP_ID");
  cluster.master = requested_master(options).value_or(
      Endpoint{nodes.size() > 1 ? nodes.front() : rendezvous::loopback_address, rendezvous::port_for(step)});
  if (cluster.index != 0) cluster.coordinates = Cluster::Coordinates::no;
  return cluster;
}

// How MPICH, and schedulers for PyTorch and Paddle, number the processes that they start.
struct TaskVariables {
  const char* index;
  const char* count;
  const char* local_index;
  const char* local_count;
};

constexpr TaskVariables mpiexec_variables{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS"};
constexpr TaskVariables torch_variables{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"};
constexpr TaskVariables paddle_variables{"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM", "PADDLE_LOCAL_RANK",
                                         "PADDLE_LOCAL_SIZE"};

// Each of the numbered processes is a launcher of one job. Nothing if there is only one, or no place to meet.
std::optional<Cluster> numbered_task(const Options& options, const Environment& environment, TaskVariables names) {
  const int count = count_variable(environment, names.count).value_or(1);
  if (count <= 1 || variable(environment, names.index).empty()) return std::nullopt;
  Options meeting = options;
  if (meeting.master.empty()) {
    meeting.master = variable(environment, "MASTER_ADDR");
    if (meeting.master_port == 0) meeting.master_port = count_variable(environment, "MASTER_PORT").value_or(0);
  }
  const std::optional<Endpoint> master = requested_master(meeting);
  if (!master) return std::nullopt;
  const int index = count_variable(environment, names.index).value_or(0);
  require(index < count && count <= rendezvous::max_ranks, "{} is {}, but {} is {}", names.index, index, names.count,
          count);
  const bool one_host = rendezvous::is_loopback(master->host);
  return Cluster{.launchers = count,
                 .index = index,
                 .master = *master,
                 .coordinates = index == 0 ? Cluster::Coordinates::yes : Cluster::Coordinates::no,
                 .is_task = true,
                 .local_task = count_variable(environment, names.local_index).value_or(one_host ? index : 0),
                 .local_tasks = count_variable(environment, names.local_count).value_or(one_host ? count : 1),
                 .is_under_mpi = names.count == mpiexec_variables.count};
}

// In a batch script such variables are the user's own, meant for the ranks. Under torchrun or another paddle-launch,
// the master's port is taken.
std::optional<Cluster> scheduled_task(const Options& options, const Environment& environment) {
  if (environment.contains("SLURM_JOB_NODELIST") || environment.contains("TORCHELASTIC_RUN_ID")) return std::nullopt;
  std::optional<Cluster> cluster = numbered_task(options, environment, torch_variables);
  return cluster ? cluster : numbered_task(options, environment, paddle_variables);
}

int place_in_list(const Words& hosts, const Options& options, const HostTest& is_this_host) {
  if (const auto named = std::ranges::find(hosts, options.host); named != hosts.end()) {
    return static_cast<int>(named - hosts.begin());
  }
  if (options.rank >= 0) return options.rank;
  std::vector<int> places;
  for (int place = 0; place < std::ssize(hosts); ++place) {
    if (is_this_host(hosts[place])) places.push_back(place);
  }
  require(places.size() == 1, "this host is {} in the list {}: name its entry with --host",
          places.empty() ? "not" : "more than once", fmt::join(hosts, ","));
  return places.front();
}

Cluster listed_cluster(const Words& hosts, int start_port, const Options& options, const HostTest& is_this_host) {
  Cluster cluster{.launchers = static_cast<int>(hosts.size()), .index = 0, .hosts = hosts, .start_port = start_port};
  require(requested_nodes(options).value_or(cluster.launchers) == cluster.launchers,
          "--nnodes is {}, but the host list has {}: {}", options.nnodes, hosts.size(), fmt::join(hosts, ","));
  if (hosts.size() == 1) return cluster;
  const std::set<std::string> distinct(hosts.begin(), hosts.end());
  require(distinct.size() == hosts.size(), "a host is repeated in the list {}", fmt::join(hosts, ","));
  const auto loopbacks = std::ranges::count_if(hosts, rendezvous::is_loopback);
  require(loopbacks == 0 || loopbacks == cluster.launchers,
          "the list {} has a loopback address, which the other hosts cannot reach", fmt::join(hosts, ","));
  const int index = place_in_list(hosts, options, is_this_host);
  require(index < cluster.launchers, "--rank is {}, but the list has {} hosts", index, hosts.size());
  cluster.index = index;
  // The least name and not the first, so that launchers that order the list differently meet, and are told so.
  const std::optional<Endpoint> master = requested_master(options);
  cluster.master = master.value_or(Endpoint{*distinct.begin(), start_port - 1});
  const bool is_master =
      distinct.contains(cluster.master.host) ? hosts[index] == cluster.master.host : is_this_host(cluster.master.host);
  if (!is_master) cluster.coordinates = Cluster::Coordinates::no;
  return cluster;
}

// Schedulers for Paddle announce the job as a list of all ranks' endpoints.
std::optional<Cluster> announced_cluster(const Options& options, const Environment& environment,
                                         const HostTest& is_this_host) {
  std::string list = variable(environment, "DISTRIBUTED_TRAINER_ENDPOINTS");
  if (list.empty()) list = variable(environment, "PADDLE_TRAINER_ENDPOINTS");
  const Words endpoints = split_list(list);
  if (endpoints.empty()) return std::nullopt;
  Words hosts;
  std::set<std::string> seen;
  for (const std::string& endpoint : endpoints) {
    if (std::string host = Endpoint::parse(endpoint).host; seen.insert(host).second) hosts.push_back(host);
  }
  Options announced = options;
  announced.master = endpoints.front();
  return listed_cluster(hosts, options.start_port, announced, is_this_host);
}

Cluster mastered_cluster(const Options& options, const HostTest& is_this_host) {
  Cluster cluster{.launchers = requested_nodes(options).value_or(1), .index = 0, .start_port = options.start_port};
  if (cluster.launchers == 1 && !was_given(options, "--rank")) return cluster;
  require(options.rank < cluster.launchers, "--rank is {}, but --nnodes is {}", options.rank, cluster.launchers);
  if (cluster.launchers == 1) return cluster;
  const std::optional<Endpoint> master = requested_master(options);
  if (!master || master->port == 0) fail("--nnodes {} needs --master host:port, or --ips", cluster.launchers);
  cluster.master = *master;
  cluster.index = options.rank >= 0 ? std::optional(options.rank) : std::nullopt;
  if (options.rank != 0) {
    const bool may = options.rank < 0 && is_this_host(master->host);
    cluster.coordinates = may ? Cluster::Coordinates::if_first : Cluster::Coordinates::no;
  }
  return cluster;
}

}  // namespace

std::optional<int> requested_nodes(const Options& options) {
  const Words range = split_list(options.nnodes, ":");
  if (range.empty()) return std::nullopt;
  require(
      !elastic_range(options),
      "--nnodes {} needs --master host:port, or --hostfile; it does not work with --submit, or with the hosts that a "
      "scheduler lists",
      options.nnodes);
  const int nodes = parse_count(range.front(), "--nnodes");
  require(nodes >= 1 && nodes <= rendezvous::max_ranks, "--nnodes must be from 1 to {}", rendezvous::max_ranks);
  return nodes;
}

Route choose_route(const Options& options, const Environment& environment) {
  require(options.sbatch_args.empty() || !options.submit.empty(), "--sbatch_args needs --submit slurm");
  require(options.requeue_before == 0 || !options.submit.empty(), "--requeue_before needs --submit slurm");
  require(!options.max_requeue || options.requeue_before > 0, "--max_requeue needs --requeue_before");
  require(options.mpirun_args.empty() || !options.hostfile.empty(), "--mpirun_args needs --hostfile");
  require(options.submit.empty() || options.hostfile.empty(), "--submit and --hostfile exclude each other");
  if (!options.submit.empty()) return Route::sbatch;
  if (!options.hostfile.empty()) return elastic_range(options) ? Route::mpirun_for_each_host : Route::mpirun;
  require(options.setup.empty(), "--setup needs --hostfile or --submit");
  // --master alone lays no job out: it only says where the tasks meet.
  const bool placed =
      options.standalone || !options.ips.empty() || (!options.master.empty() && !options.nnodes.empty()) ||
      environment.contains("OMPI_COMM_WORLD_SIZE") || is_under_mpiexec(environment) || in_slurm_step(environment);
  if (placed || variable(environment, "SLURM_JOB_NODELIST").empty()) return Route::this_launcher;
  // Only a process on one of the job's nodes has SLURMD_NODENAME; the shell of salloc may be elsewhere.
  const int nodes = requested_nodes(options).value_or(
      static_cast<int>(rendezvous::expand_host_list(variable(environment, "SLURM_JOB_NODELIST")).size()));
  return nodes == 1 && environment.contains("SLURMD_NODENAME") ? Route::this_launcher : Route::srun;
}

std::string Cluster::terms() const {
  if (is_task || hosts.empty()) return fmt::format("{} launchers", launchers);
  return fmt::format("the hosts {}", fmt::join(hosts, ","));
}

std::string listening_address(const Cluster& cluster) {
  const std::string& host = cluster.master.host;
  return rendezvous::is_loopback(host) ? rendezvous::resolve(host) : rendezvous::any_address;
}

Cluster elastic_cluster(const Options& options) {
  Cluster cluster{.start_port = options.start_port};
  std::tie(cluster.fewest, cluster.launchers) = elastic_range(options).value_or(std::pair(0, 1));
  require(!was_given(options, "--ips"), "--nnodes {} takes --master, not --ips", options.nnodes);
  Options with_one = options;
  for (const std::string& address : split_list(options.master)) {
    with_one.master = address;
    cluster.masters.push_back(requested_master(with_one).value_or(Endpoint{}));
    require(cluster.masters.back().port != 0, "--master {} needs a port other than 0", address);
  }
  require(!cluster.masters.empty(), "--nnodes {} needs --master host:port, or --hostfile", options.nnodes);
  cluster.master = cluster.masters.front();
  const auto loopbacks = std::ranges::count_if(cluster.masters, rendezvous::is_loopback, &Endpoint::host);
  require(loopbacks == 0 || loopbacks == std::ssize(cluster.masters),
          "the list {} has a loopback address, which the other hosts cannot reach", options.master);
  return cluster;
}

Cluster find_cluster(const Options& options, const Environment& environment, const HostTest& is_this_host) {
  if (!options.parent.empty()) return mpirun_task(options, environment);
  if (options.standalone) return {.index = 0, .start_port = options.start_port};
  if (elastic_range(options)) return elastic_cluster(options);
  const bool counted = was_given(options, "--master") || was_given(options, "--nnodes");
  if (const Words hosts = rendezvous::expand_host_list(options.ips);
      !hosts.empty() && (was_given(options, "--ips") || !counted)) {
    return listed_cluster(hosts, options.start_port != 0 ? options.start_port : paddle_start_port, options,
                          is_this_host);
  }
  // A script that gives each task --master and --nnodes has laid the job out itself.
  if (options.master.empty() || options.nnodes.empty()) {
    if (environment.contains("OMPI_COMM_WORLD_SIZE")) return mpirun_task(options, environment);
    if (is_under_mpiexec(environment)) {
      const std::optional<Cluster> cluster = numbered_task(options, environment, mpiexec_variables);
      if (cluster) return *cluster;
      fail(
          "PMI_SIZE is {}, and launchers that mpiexec starts need --master HOST:PORT, with the first one's host; or "
          "let mpiexec start the program itself",
          variable(environment, "PMI_SIZE"));
    }
    if (in_slurm_step(environment)) return slurm_task(options, environment);
  }
  if (!counted) {
    if (std::optional<Cluster> cluster = announced_cluster(options, environment, is_this_host)) return *cluster;
  }
  if (options.nnodes.empty() && !was_given(options, "--rank")) {
    if (std::optional<Cluster> cluster = scheduled_task(options, environment)) return *cluster;
  }
  return mastered_cluster(options, is_this_host);
}

}  // namespace paddle_dp::launcher
