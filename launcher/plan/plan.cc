#include "launcher/plan/plan.h"

#include <algorithm>
#include <climits>

#include "launcher/plan/outer_job.h"
#include "launcher/plan/slurm_job.h"
#include "runtime/base/cards.h"
#include "runtime/base/check.h"

namespace paddle_dp::launcher {
namespace {

constexpr int most_local_ranks = 1024;

int count_local_ranks(const Plan& plan, const CardChoice& choice, const Hardware& hardware) {
  const Options& options = plan.options;
  if (!options.parent.empty()) return 1;
  if (const std::optional<int> ranks = requested_ranks(options)) return *ranks;
  if (plan.cluster.local_tasks > 1) return 1;
  const bool names_cards = (!options.gpus.empty() && options.gpus != "cpu") || !options.xpus.empty();
  if (options.nproc_per_node.empty() && !plan.cluster.is_task && plan.cluster.launchers == 1 && !names_cards) {
    // A batch script on one node stands in for the tasks that the job asked for.
    const int tasks = slurm_job_tasks(plan.environment);
    if (tasks > 1 && count_variable(plan.environment, "SLURM_JOB_NUM_NODES") == 1) return tasks;
  }
  if (!choice.cards.empty()) return static_cast<int>(choice.cards.size());
  return options.nproc_per_node.empty() ? 1 : hardware.usable_cores();
}

// Whether the scheduler shows this task only the cards that it gave to it.
bool has_private_cards(const Plan& plan, const CardChoice& choice) {
  return plan.options.parent.empty() && plan.cluster.is_task &&
         sees_only_its_own_cards(choice.kind, static_cast<int>(choice.cards.size()), plan.environment);
}

// All ranks of this host, also those of other launchers that mpirun or srun started here.
std::vector<LocalRank> deal_cards(Plan& plan, const CardChoice& choice, int ranks) {
  std::vector<LocalRank> all(ranks * plan.cluster.local_tasks);
  const size_t takers = has_private_cards(plan, choice) ? ranks : all.size();
  if (choice.cards.empty()) return all;
  if (takers > choice.cards.size() && !plan.options.share_cards) {
    const std::string shortage = fmt::format("{} ranks outnumber this host's {} cards", takers, choice.cards.size());
    require(!choice.asked_for, "{}; --share_cards lets them share for testing, and --devices cpu uses none", shortage);
    plan.notes.push_back(shortage + ", so no rank is given one");
    return all;
  }
  plan.card_kind = choice.kind;
  for (size_t rank = 0; rank < all.size(); ++rank)
    all[rank].cards = {choice.cards[rank % takers % choice.cards.size()]};
  if (all.size() == 1) all.front().cards = choice.cards;
  return all;
}

void deal_cores(std::vector<LocalRank>& ranks, Plan& plan, const Hardware& hardware) {
  std::vector<Cpus> near_cpus;
  near_cpus.reserve(ranks.size());
  for (const LocalRank& rank : ranks) near_cpus.push_back(rank.cards.size() == 1 ? rank.cards[0].near_cpus : Cpus{});
  const std::vector<CoreShare> shares = share_cores(hardware.cores, near_cpus);
  // Bound or not, all ranks of the host draw on one quota.
  const int on_host = static_cast<int>(plan.cluster.is_bound ? ranks.size() * plan.cluster.local_tasks : ranks.size());
  const int most_threads = std::max(1, hardware.limits.usable_cores(INT_MAX) / on_host);
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    CoreShare& share = ranks[rank].share = shares[rank];
    share.is_throttled = most_threads < share.cores;
    share.cores = std::min(share.cores, most_threads);
    if (!plan.options.bind_cores) share.cpus.clear();
  }
  const bool speaks_for_host = plan.cluster.is_bound || plan.cluster.local_task == 0;
  if (const int cores = hardware.usable_cores(); speaks_for_host && std::ssize(ranks) > cores) {
    plan.notes.push_back(fmt::format("{} ranks share {} core(s){}, so they take turns; fewer ranks would be faster",
                                     ranks.size(), cores,
                                     cores < std::ssize(hardware.cores) ? " of the cgroup's quota" : ""));
  }
}

// What would tell a rank that another launcher had started it.
void drop_outer_identity(Plan& plan) {
  const bool keeps_mpi = !plan.options.parent.empty();
  std::erase_if(plan.environment, [&](const auto& entry) {
    const std::string& name = entry.first;
    if (name.starts_with("FLAGS_selected_") || name == "PADDLE_TRAINER_ENDPOINTS" || name == "PADDLE_DP_RESTART_MEMORY")
      return true;
    return !keeps_mpi &&
           (name.starts_with("OMPI_COMM_WORLD_") || name.starts_with("PMIX_") || name.starts_with("PMI_"));
  });
}

}  // namespace

std::optional<int> requested_ranks(const Options& options) {
  if (std::ranges::count(Words{"", "auto", "cpu", "gpu", "xpu"}, options.nproc_per_node) > 0) return std::nullopt;
  const int ranks = parse_count(options.nproc_per_node, "--nproc_per_node");
  require(ranks >= 1 && ranks <= most_local_ranks, "--nproc_per_node is {}, but must be from 1 to {}", ranks,
          most_local_ranks);
  return ranks;
}

bool is_python_script(const Options& options) {
  return options.program.front().ends_with(".py") && !options.module && !options.no_python;
}

Words command_of(const Options& options, const Environment& environment) {
  Words command;
  if (options.module || is_python_script(options)) {
    const std::string python = variable(environment, "PYTHON_EXEC");
    command = {python.empty() ? "python3" : python, "-u"};
    if (options.module) command.emplace_back("-m");
  }
  append(command, options.program);
  return command;
}

Plan make_plan(Options options, Environment environment, Cluster cluster, const Hardware& hardware) {
  Plan plan{.options = std::move(options), .cluster = std::move(cluster), .environment = std::move(environment)};
  require(plan.options.backend != "mpi" || !plan.options.parent.empty(),
          "--backend mpi needs --hostfile, since only ranks that mpirun has started can use MPI");
  for (const std::string& rank : split_list(plan.options.local_ranks_filter)) parse_count(rank, "--local_ranks_filter");
  plan.command = command_of(plan.options, plan.environment);

  if (plan.cluster.is_under_mpi && hardware.is_bound_by_parent) plan.cluster.is_bound = true;
  const CardChoice choice = choose_cards(plan.options, plan.environment, hardware);
  const int ranks = count_local_ranks(plan, choice, hardware);
  require(plan.cluster.local_task < plan.cluster.local_tasks, "this is local task {} of only {}",
          plan.cluster.local_task, plan.cluster.local_tasks);
  require(plan.cluster.start_port + ranks <= 65536, "--start_port leaves no room for {} ranks", ranks);
  std::vector<LocalRank> all = deal_cards(plan, choice, ranks);
  if (!plan.cluster.is_bound) deal_cores(all, plan, hardware);
  const auto own = all.begin() + plan.cluster.local_task * ranks;
  plan.ranks.assign(own, own + ranks);
  if (plan.cluster.is_bound) deal_cores(plan.ranks, plan, hardware);
  require_whole_job(plan);
  drop_outer_identity(plan);
  return plan;
}

}  // namespace paddle_dp::launcher
