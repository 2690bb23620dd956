#include "collectives/rendezvous/identity.h"

#include "collectives/rendezvous/names.h"
#include "collectives/rendezvous/network.h"
#include "collectives/rendezvous/secret.h"
#include "runtime/base/check.h"

namespace paddle_dp::rendezvous {
namespace {

struct RankVariables {
  const char* rank;
  const char* size;
};

constexpr RankVariables open_mpi_variables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"};
constexpr RankVariables paddle_variables{"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"};
constexpr RankVariables torch_variables{"RANK", "WORLD_SIZE"};
constexpr RankVariables hydra_variables{"PMI_RANK", "PMI_SIZE"};
// A batch script has SLURM_PROCID and SLURM_NTASKS too, but it is one process and no step.
constexpr RankVariables slurm_variables{"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"};

// What a scheduler gives to the launcher that it expects on each host.
struct NodeVariables {
  const char* nodes;
  const char* node;
  const char* ranks_a_node;
};

constexpr NodeVariables kubeflow_nodes{"PET_NNODES", "PET_NODE_RANK", "PET_NPROC_PER_NODE"};
constexpr NodeVariables paddle_nodes{"PADDLE_NNODES", "PADDLE_RANK", "PADDLE_NPROC_PER_NODE"};

constexpr int torch_master_port = 29500;

bool has(const Environment& environment, std::string_view name) { return !variable(environment, name).empty(); }

Identity read_ranks(const Environment& environment, RankVariables names, Starter starter) {
  const std::optional<int> rank = count_variable(environment, names.rank);
  const std::optional<int> size = count_variable(environment, names.size);
  if (!size) fail("{} is not set, so the size of the job is unknown", names.size);
  require(rank || *size == 1, "{} is {}, but {} is not set", names.size, *size, names.rank);
  require(*size >= 1 && *size <= max_ranks, "{} is {}, but must be from 1 to {}", names.size, *size, max_ranks);
  require(rank.value_or(0) < *size, "{} is {}, but {} is only {}", names.rank, rank.value_or(0), names.size, *size);
  return {.rank = rank.value_or(0), .size = *size, .starter = starter};
}

// The address that the user, or Paddle's or PyTorch's launcher, has set aside for rank 0; "" if there is none.
std::string master_address(const Environment& environment) {
  if (has(environment, "PADDLE_MASTER")) return variable(environment, "PADDLE_MASTER");
  const auto endpoints = split_list(variable(environment, "PADDLE_TRAINER_ENDPOINTS"));
  if (!endpoints.empty()) return endpoints.front();
  const std::optional<int> port = count_variable(environment, "MASTER_PORT");
  if (!port || !has(environment, "MASTER_ADDR")) return "";
  const bool port_is_taken = variable(environment, "TORCHELASTIC_USE_AGENT_STORE") == "True";
  return Endpoint{variable(environment, "MASTER_ADDR"), *port + (port_is_taken ? 1 : 0)}.text();
}

Identity mpirun_identity(const Environment& environment) {
  Identity identity = read_ranks(environment, open_mpi_variables, Starter::mpirun);
  for (const char* name : {paddle_variables.size, torch_variables.size}) {
    const int announced = count_variable(environment, name).value_or(identity.size);
    require(announced == identity.size, "{} announces {} ranks, but mpirun started {}", name, announced, identity.size);
  }
  // Job numbers come from 16 bits of mpirun's process id, so its own address is added.
  identity.job_name = fmt::format("mpirun {} {}", variable(environment, "PMIX_NAMESPACE"),
                                  variable(environment, "OMPI_MCA_orte_hnp_uri"));
  const bool one_host = count_variable(environment, "OMPI_COMM_WORLD_LOCAL_SIZE") == identity.size;
  identity.discovery = one_host ? Discovery::this_host : Discovery::mpi;
  return identity;
}

Identity srun_identity(const Environment& environment) {
  const bool pmix = has(environment, "PMIX_RANK");
  Identity identity = read_ranks(environment, slurm_variables, pmix ? Starter::srun_pmix : Starter::srun);
  const int job = count_variable(environment, "SLURM_JOB_ID").value_or(0);
  const std::string step = variable(environment, "SLURM_STEP_ID");
  identity.job_name = fmt::format("srun {}.{}", job, step);
  const auto hosts = expand_host_list(variable(environment, "SLURM_STEP_NODELIST"));
  require(!hosts.empty(), "SLURM_STEP_NODELIST is not set, so rank 0's host is unknown");
  if (hosts.size() == 1) {
    identity.discovery = Discovery::this_host;
  } else if (pmix) {
    identity.discovery = Discovery::mpi;
  } else {
    identity.discovery = Discovery::fixed_address;
    identity.address = master_address(environment);
    if (identity.address.empty()) identity.address = Endpoint{hosts.front(), port_for(identity.job_name)}.text();
  }
  return identity;
}

// For ranks that were told `address`, where rank 0 is.
Identity meeting_at(const std::string& address, Identity identity, const Environment& environment) {
  identity.address = address;
  identity.job_name =
      fmt::format("job {}{}", variable(environment, "PADDLE_JOB_ID"), variable(environment, "TORCHELASTIC_RUN_ID"));
  bool one_host = identity.size == 1 || (!address.empty() && is_loopback(Endpoint::parse(address).host));
  for (const char* local_size : {"LOCAL_WORLD_SIZE", "PADDLE_LOCAL_SIZE", "MPI_LOCALNRANKS"}) {
    one_host = one_host || count_variable(environment, local_size) == identity.size;
  }
  identity.discovery = one_host ? Discovery::this_host : Discovery::fixed_address;
  if (one_host) identity.job_name += address;
  return identity;
}

Identity hand_made_identity(const Environment& environment, RankVariables names) {
  const Identity identity = read_ranks(environment, names, Starter::by_hand);
  const std::string address = master_address(environment);
  require(identity.size == 1 || !address.empty() || has(environment, "PADDLE_DP_RENDEZVOUS"),
          "{} is {}, but nothing says where rank 0 is: set PADDLE_MASTER=host:port, or MASTER_ADDR and MASTER_PORT",
          names.size, identity.size);
  return meeting_at(address, identity, environment);
}

Identity mpiexec_identity(const Environment& environment) {
  const std::optional<int> socket = count_variable(environment, "PMI_FD");
  if (!socket || !master_address(environment).empty()) return hand_made_identity(environment, hydra_variables);
  Identity identity = read_ranks(environment, hydra_variables, Starter::mpiexec);
  identity.discovery = Discovery::pmi;
  identity.pmi_socket = *socket;
  identity.is_on_one_host = count_variable(environment, "MPI_LOCALNRANKS") == identity.size;
  return identity;
}

// Inside Slurm, mpiexec starts its helpers as a step of one task a node, and the ranks inherit that step's variables.
// But srun --mpi=pmi2 sets PMI_SIZE too, and a step may inherit it from an earlier one.
bool is_under_mpiexec(const Environment& environment) {
  const int size = count_variable(environment, hydra_variables.size).value_or(0);
  const int tasks = count_variable(environment, slurm_variables.size).value_or(0);
  return size > tasks || (size > 1 && has(environment, "MPI_LOCALNRANKS"));
}

// A program that stands where a launcher was expected is that host's only rank, if the job asks for no more.
std::optional<Identity> node_identity(const Environment& environment, NodeVariables names) {
  const std::string nodes = variable(environment, names.nodes);
  const std::string ranks = variable(environment, names.ranks_a_node);
  const std::vector<std::string> range = split_list(nodes, ":");
  if (range.empty()) return std::nullopt;
  require(range.front() == range.back(), "{} is {}, but an elastic job needs paddle-launch", names.nodes, nodes);
  const int size = parse_count(range.front(), names.nodes);
  const bool is_number = ranks.find_first_not_of("0123456789") == std::string::npos;
  require(ranks.empty() || ranks == "1" || (size == 1 && !is_number),
          "{} is {}, but this program is one rank: start it through paddle-launch", names.ranks_a_node, ranks);
  if (size == 1) return std::nullopt;

  Environment spelled_out = environment;
  spelled_out[names.nodes] = range.front();
  spelled_out.emplace(names.node, variable(environment, "JOB_COMPLETION_INDEX"));
  std::string address = master_address(environment);
  for (const char* name : {"PET_RDZV_ENDPOINT", "PET_MASTER_ADDR"}) {
    if (!address.empty() || !has(environment, name)) continue;
    const int port = count_variable(environment, "PET_MASTER_PORT").value_or(torch_master_port);
    address = Endpoint::parse(variable(environment, name), port).text();
  }
  spelled_out["PADDLE_MASTER"] = address;
  return hand_made_identity(spelled_out, {names.node, names.nodes});
}

bool has_own_launcher(const Environment& environment) {
  return has(environment, "PADDLE_DP_RENDEZVOUS") || has(environment, "TORCHELASTIC_RUN_ID");
}

// Launchers nest, as when srun starts torchrun, and the innermost one counts.
std::optional<Identity> innermost_identity(const Environment& environment) {
  const bool under_torchrun = has(environment, "TORCHELASTIC_RUN_ID") && !has(environment, "PADDLE_DP_RENDEZVOUS");
  if (has(environment, open_mpi_variables.size) && !under_torchrun) return mpirun_identity(environment);
  const bool in_step = has(environment, slurm_variables.size);
  const bool under_mpiexec = is_under_mpiexec(environment);
  for (const RankVariables& names : {paddle_variables, torch_variables}) {
    if (has(environment, names.size) && (has(environment, names.rank) || !(in_step || under_mpiexec))) {
      return hand_made_identity(environment, names);
    }
  }
  if (under_mpiexec) return mpiexec_identity(environment);
  if (in_step) return srun_identity(environment);
  if (has(environment, "PADDLE_DP_RENDEZVOUS")) return hand_made_identity(environment, paddle_variables);
  for (const NodeVariables& names : {kubeflow_nodes, paddle_nodes}) {
    if (std::optional<Identity> identity = node_identity(environment, names)) return identity;
  }
  for (const RankVariables& names : {paddle_variables, torch_variables, hydra_variables, open_mpi_variables}) {
    if (count_variable(environment, names.rank) > 0) return hand_made_identity(environment, names);
  }
  return std::nullopt;
}

// Variables that are left over, or that come from a launcher that is not supported, must not split a job into several
// that each believe to be all of it. paddle-launch and torchrun were told the size of their job, so theirs stands.
void require_whole_job(const std::optional<Identity>& identity, const Environment& environment) {
  if (has_own_launcher(environment)) return;
  const int size = identity ? identity->size : 1;
  const auto require_room_for = [&](const char* name, int announced) {
    require(announced <= size,
            "{} announces {} processes, but this one would train {}: start it through paddle-launch, or unset {}", name,
            announced, size == 1 ? "alone" : fmt::format("in a job of {}", size), name);
  };
  std::vector<const char*> sizes{paddle_variables.size, torch_variables.size,     kubeflow_nodes.nodes,
                                 paddle_nodes.nodes,    "MV2_COMM_WORLD_SIZE",    "JSM_NAMESPACE_SIZE",
                                 "HOROVOD_SIZE",        "AWS_BATCH_JOB_NUM_NODES"};
  // mpirun and mpiexec may be started inside a larger step, and anything may be started in the shell of srun --pty.
  const bool by_hand = !identity || identity->starter == Starter::by_hand;
  if (by_hand) sizes.push_back(hydra_variables.size);
  if (by_hand && !is_under_mpiexec(environment) && !has(environment, "SLURM_PTY_PORT")) {
    sizes.push_back(slurm_variables.size);
  }
  for (const char* name : sizes) {
    const std::vector<std::string> range = split_list(variable(environment, name), ":");
    if (!range.empty()) require_room_for(name, parse_count(range.front(), name));
  }
  for (const char* list : {"PADDLE_TRAINER_ENDPOINTS", "DISTRIBUTED_TRAINER_ENDPOINTS", "PADDLE_IPS"}) {
    require_room_for(list, static_cast<int>(split_list(variable(environment, list)).size()));
  }
  // These launchers tell the size of the job only to their own MPI.
  const bool is_srun = identity && identity->starter == Starter::srun;
  require((identity && !is_srun) || !has(environment, "PMI_PORT"), "PMI_PORT is set: run mpiexec without -pmi-port");
  for (const char* name : {"PMI_RANK", "PMIX_RANK", "PALS_RANKID"}) {
    require(identity || !has(environment, name),
            "{} is set, but not the size of the job: use mpirun, mpiexec or srun, or set RANK, WORLD_SIZE, MASTER_ADDR "
            "and MASTER_PORT",
            name);
  }
}

}  // namespace

std::optional<Identity> identity_from(const Environment& environment) {
  std::optional<Identity> identity = innermost_identity(environment);
  require_whole_job(identity, environment);
  if (!identity) return std::nullopt;
  identity->token = given_secret(environment);
  if (has(environment, "PADDLE_DP_RENDEZVOUS")) {
    identity->discovery = Discovery::hosted;
    identity->address = variable(environment, "PADDLE_DP_RENDEZVOUS");
    if (identity->starter == Starter::by_hand) identity->starter = Starter::launcher;
    return identity;
  }
  if (identity->size == 1) return std::nullopt;
  return identity;
}

}  // namespace paddle_dp::rendezvous
