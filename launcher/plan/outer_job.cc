#include "launcher/plan/outer_job.h"

#include <array>

#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

// How a scheduler or another launcher tells a process its place.
struct PlaceVariables {
  const char* index;
  const char* count;
  /// Whether `count` is that of a flag too, which the command line may override.
  bool is_flag = false;
};

constexpr std::array<PlaceVariables, 11> place_variables{{
    {"RANK", "WORLD_SIZE"},
    {"PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"},
    {"PET_NODE_RANK", "PET_NNODES", true},
    {"PADDLE_RANK", "PADDLE_NNODES", true},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"PMIX_RANK", ""},
    {"PMI_ID", ""},
    {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
    {"HOROVOD_RANK", "HOROVOD_SIZE"},
}};

// An elastic range counts as its lower end. A rank of -1 asks for an automatic one.
std::optional<int> announced(const Environment& environment, const char* name) {
  const Words range = split_list(variable(environment, name), ":");
  if (range.empty() || range.front() == "-1") return std::nullopt;
  return parse_count(range.front(), name);
}

[[noreturn]] void refuse(const Plan& plan, const char* name) {
  fail(
      "{} is {}, but this launcher would run a job of its own, with {} rank(s). To join the others, give each "
      "--master HOST:PORT and --nnodes with their number; to run alone, add --standalone",
      name, variable(plan.environment, name), plan.ranks.size());
}

}  // namespace

void require_whole_job(const Plan& plan) {
  const Environment& environment = plan.environment;
  if (plan.options.standalone || plan.cluster.is_elastic() || !plan.options.parent.empty()) return;
  const int nodes = requested_nodes(plan.options).value_or(1);
  require(nodes <= plan.cluster.launchers,
          "--nnodes is {}, but only {} launcher(s) were started: start one on each node, or give each --master as well",
          nodes, plan.cluster.launchers);
  if (plan.cluster.launchers > 1) return;

  if (count_variable(environment, "SLURM_STEP_NUM_TASKS") > 1) refuse(plan, "SLURM_STEP_NUM_TASKS");
  // Batch scripts, and Kubeflow's jobs of one node, give the launcher RANK=0 and the number of ranks that it is to
  // start.
  const bool knows_its_nodes = environment.contains("SLURM_JOB_NODELIST") || !plan.options.nnodes.empty();
  for (const PlaceVariables& names : place_variables) {
    const std::optional<int> index = announced(environment, names.index);
    const int count = announced(environment, names.count).value_or(1);
    const bool has_siblings = index && count > 1 && !(knows_its_nodes && names.index == std::string_view("RANK"));
    const bool is_overridden = names.is_flag && was_given(plan.options, "--nnodes");
    if (has_siblings || (!is_overridden && count > (names.is_flag ? 1 : std::ssize(plan.ranks)))) {
      refuse(plan, names.count);
    }
    if (index > 0) refuse(plan, names.index);
  }
}

}  // namespace paddle_dp::launcher
