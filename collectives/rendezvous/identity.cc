#include "collectives/rendezvous/identity.h"

#include "collectives/rendezvous/names.h"
#include "collectives/rendezvous/network.h"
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
  identity.discovery = one_host ? Discovery::this_host : Discovery::broadcast;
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
    identity.discovery = Discovery::broadcast;
  } else {
    identity.discovery = Discovery::fixed_address;
    identity.address = master_address(environment);
    if (identity.address.empty()) identity.address = Endpoint{hosts.front(), port_for(identity.job_name)}.text();
  }
  return identity;
}

Identity hand_made_identity(const Environment& environment, RankVariables names) {
  Identity identity = read_ranks(environment, names, Starter::by_hand);
  identity.address = master_address(environment);
  require(identity.size == 1 || !identity.address.empty() || has(environment, "PADDLE_DP_RENDEZVOUS"),
          "{} is {}, but nothing says where rank 0 is: set PADDLE_MASTER=host:port, or MASTER_ADDR and MASTER_PORT",
          names.size, identity.size);
  identity.job_name =
      fmt::format("job {}{}", variable(environment, "PADDLE_JOB_ID"), variable(environment, "TORCHELASTIC_RUN_ID"));
  const bool one_host = identity.size == 1 || count_variable(environment, "LOCAL_WORLD_SIZE") == identity.size ||
                        count_variable(environment, "PADDLE_LOCAL_SIZE") == identity.size ||
                        (!identity.address.empty() && is_loopback(Endpoint::parse(identity.address).host));
  identity.discovery = one_host ? Discovery::this_host : Discovery::fixed_address;
  if (one_host) identity.job_name += identity.address;
  return identity;
}

// Launchers nest, as when srun starts torchrun, and the innermost one counts.
std::optional<Identity> innermost_identity(const Environment& environment) {
  const bool under_torchrun = has(environment, "TORCHELASTIC_RUN_ID") && !has(environment, "PADDLE_DP_RENDEZVOUS");
  if (has(environment, open_mpi_variables.size) && !under_torchrun) return mpirun_identity(environment);
  const bool in_step = has(environment, slurm_variables.size);
  for (const RankVariables& names : {paddle_variables, torch_variables}) {
    if (has(environment, names.size) && (has(environment, names.rank) || !in_step)) {
      return hand_made_identity(environment, names);
    }
  }
  if (in_step) return srun_identity(environment);
  if (has(environment, hydra_variables.size)) return hand_made_identity(environment, hydra_variables);
  if (has(environment, "PADDLE_DP_RENDEZVOUS") || count_variable(environment, paddle_variables.rank) > 0) {
    return hand_made_identity(environment, paddle_variables);
  }
  if (count_variable(environment, torch_variables.rank) > 0) return hand_made_identity(environment, torch_variables);
  return std::nullopt;
}

}  // namespace

std::optional<Identity> identity_from(const Environment& environment) {
  std::optional<Identity> identity = innermost_identity(environment);
  if (!identity) return std::nullopt;
  identity->token = variable(environment, "PADDLE_DP_JOB_TOKEN");
  if (has(environment, "PADDLE_DP_RENDEZVOUS")) {
    identity->discovery = Discovery::hosted;
    identity->address = variable(environment, "PADDLE_DP_RENDEZVOUS");
    if (identity->starter == Starter::by_hand) identity->starter = Starter::launcher;
    return identity;
  }
  if (identity->size == 1) return std::nullopt;
  identity->token += identity->job_name;
  return identity;
}

}  // namespace paddle_dp::rendezvous
