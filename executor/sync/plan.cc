#include "executor/sync/plan.h"

#include <numeric>

#include <fmt/format.h>

#include "executor/data/sample_groups.h"
#include "executor/sync/strategies.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

void require_possible(const DataParallelOptions& options) {
  constexpr int most_groups = 1 << 16;
  require(options.shards >= 0 && options.shards <= most_groups,
          "a reproducible run needs from 1 to {} sample groups (shards), not {}", most_groups, options.shards);
  require(options.bucket_bytes > 0, "DataParallel: buckets cannot have {} bytes", options.bucket_bytes);
  const auto& [dtype, dgc] = options.compression;
  require(!dtype || is_half(*dtype), "gradients are compressed to float16 or bfloat16, not {}",
          dtype.value_or(float32));
  if (!dgc) return;
  require(options.shards == 0,
          "a reproducible run cannot use DGC, because each rank chooses what it holds back, so the result depends on "
          "the number of ranks");
  require(dgc->begin_step >= 0 && dgc->ramp_steps >= 0, "DGC cannot begin at step {} with a ramp of {} steps",
          dgc->begin_step, dgc->ramp_steps);
  require(!dgc->sparsity.empty(), "DGC needs at least one sparsity");
  for (const double sparsity : dgc->sparsity)
    require(sparsity >= 0 && sparsity < 1, "DGC's sparsity must be at least 0 and below 1, not {}", sparsity);
}

void require_trainable(const ParameterFacts& parameter) {
  require(parameter.optimizers.size() <= 1, "DataParallel: {} is in more than one optimizer ({}); give it to one",
          parameter.name, fmt::join(parameter.optimizers, ", "));
  require(parameter.optimizers.empty() || parameter.is_frozen || !is_half(parameter.dtype),
          "DataParallel: an optimizer needs float32 or float64 master weights, but {} is {}; use Autocast",
          parameter.name, parameter.dtype);
  if (!parameter.is_keyed) return;
  require(!parameter.name.starts_with(unnamed_prefix),
          "DataParallel: an optimizer has a keyed table that the model lacks; give it to add_module");
  require(parameter.dtype == float32, "DataParallel: the keyed table {} holds float32, and cannot be made {}",
          parameter.name, parameter.dtype);
  require(parameter.is_frozen || !parameter.needs_whole_tensors,
          "DataParallel: {} needs whole tensors, and no rank has all of the keyed table {}; give that to another "
          "optimizer, such as Adagrad",
          fmt::join(parameter.optimizers, ""), parameter.name);
}

bool compresses(const DataParallelOptions& options) { return options.compression.dtype || options.compression.dgc; }

bool suits_dgc(const DgcOptions& dgc, const ParameterFacts& parameter) {
  return parameter.dtype == float32 && !parameter.is_sparse && !parameter.shares_memory &&
         parameter.shape.numel() >= std::max<int64_t>(dgc.fewest_elements, 1);
}

Placement place(const DataParallelOptions& options, const ParameterFacts& parameter, int ranks, int64_t step) {
  if (parameter.is_keyed) {
    const bool is_trained = !parameter.is_frozen && !parameter.optimizers.empty();
    return {&keyed_strategy, is_trained ? "a step updates only its own ids' rows" : "it is only read"};
  }
  if (parameter.is_frozen) return {&frozen_strategy};
  if (parameter.optimizers.empty())
    return {&averaged_strategy, "no optimizer here has it; if nothing trains it, freeze it to save this work"};

  const std::optional<DgcOptions>& dgc = options.compression.dgc;
  std::string reason;
  if (dgc && suits_dgc(*dgc, parameter)) {
    if (step >= dgc->begin_step) return {&dgc_strategy};
    reason = fmt::format("until DGC begins, after step {}", dgc->begin_step);
  }
  const Strategy* unsharded = parameter.is_sparse ? &replicated_rows_strategy : &replicated_strategy;
  if (!options.sharded_update.value_or(!compresses(options))) return {unsharded, reason};
  if (parameter.shares_memory) return {unsharded, "it shares memory with another parameter, so it cannot be cut"};
  const Strategy* dense = ranks > 1 ? &sharded_update_strategy : &replicated_strategy;
  if (!parameter.is_sparse) return {dense, reason};
  if (!parameter.updates_every_row) return {ranks > 1 ? &sharded_rows_strategy : unsharded};
  // Also on one rank, because dense and sparse sums round differently.
  if (options.sharded_update) return {dense, "its unused rows move too, so its gradient is made dense"};
  return {unsharded, "its unused rows move too, so a sharded update would send the whole table; see the option lazy"};
}

// The largest tensor goes first, each to the rank that has the fewest elements so far.
void assign_owners(Plan& plan) {
  std::vector<size_t> uncut;
  for (size_t i = 0; i < plan.parameters.size(); ++i) {
    if (plan.placements[i].strategy == &sharded_update_strategy && plan.parameters[i].needs_whole_tensors)
      uncut.push_back(i);
  }
  std::ranges::stable_sort(uncut, std::greater{}, [&](size_t i) { return plan.parameters[i].shape.numel(); });
  std::vector<int64_t> elements(plan.ranks);
  for (const size_t i : uncut) {
    const auto lightest = std::ranges::min_element(elements);
    *lightest += plan.parameters[i].shape.numel();
    plan.placements[i].owner = static_cast<int>(lightest - elements.begin());
  }
}

std::vector<std::string> notes_on(const Plan& plan, const DataParallelOptions& options) {
  std::vector<std::string> notes;
  if (plan.groups > 0) {
    std::vector<int64_t> counts(plan.ranks);
    for (int rank = 0; rank < plan.ranks; ++rank) counts[rank] = groups_of_rank(plan.groups, rank, plan.ranks).length;
    notes.push_back(fmt::format("Each batch is split into {} sample group(s), of which the ranks take {}{}.",
                                plan.groups, fmt::join(counts, ", "),
                                plan.groups < plan.ranks ? "; more groups would give every rank work" : ""));
    notes.emplace_back("Each group runs on one thread, and their gradients are summed in a fixed tree.");
    notes.emplace_back(
        "Batch norm takes the statistics of each group, and its running statistics are the first group's.");
    notes.emplace_back("Clipping by a norm all-gathers the sums. With named loss terms, the sums follow backward.");
  } else {
    notes.emplace_back("A synchronised batch norm takes all ranks' samples.");
    notes.emplace_back("If a rank has several micro-batches and named loss terms, the sums follow backward.");
  }
  if (plan.wire_dtype) notes.push_back(fmt::format("Dense gradients are summed in {}.", *plan.wire_dtype));
  if (options.compression.dtype && !plan.wire_dtype)
    notes.emplace_back("One rank sends nothing, so it rounds nothing.");
  if (plan.needs_scaler) notes.emplace_back("The loss is scaled, because float16 has a narrow range.");
  if (plan.dgc) {
    notes.push_back(
        fmt::format("DGC takes the dense float32 parameters of at least {} elements.", plan.dgc->fewest_elements));
  }
  if (compresses(options) && !options.sharded_update && plan.ranks > 1)
    notes.emplace_back(
        "The update is not sharded unless you ask for it, because the weights would travel uncompressed.");
  return notes;
}

}  // namespace

Plan make_plan(const DataParallelOptions& options, std::vector<ParameterFacts> parameters, int ranks, int64_t step) {
  require_possible(options);
  std::ranges::for_each(parameters, require_trainable);
  // One rank of a reproducible run must round as several do.
  Plan plan{.ranks = ranks,
            .groups = options.shards,
            .wire_dtype = ranks > 1 || options.shards > 0 ? options.compression.dtype : std::nullopt,
            .needs_scaler = options.compression.dtype == float16,
            .bucket_bytes = options.bucket_bytes,
            .dgc = options.compression.dgc,
            .parameters = std::move(parameters)};
  for (const ParameterFacts& parameter : plan.parameters)
    plan.placements.push_back(place(options, parameter, ranks, step));
  assign_owners(plan);
  plan.notes = notes_on(plan, options);
  return plan;
}

std::string to_string(const Plan& plan) {
  std::vector<std::array<std::string, 4>> rows{{"parameter", "shape", "optimizer", "strategy"}};
  for (size_t i = 0; i < plan.parameters.size(); ++i) {
    const ParameterFacts& parameter = plan.parameters[i];
    const auto& [strategy, reason, owner] = plan.placements[i];
    rows.push_back({parameter.name, to_string(parameter.shape),
                    parameter.optimizers.empty() ? "none" : parameter.optimizers[0],
                    fmt::format("{}{}{}", strategy->name, owner ? fmt::format(", whole on rank {}", *owner) : "",
                                reason.empty() ? "" : " (" + reason + ')')});
  }
  std::array<size_t, 3> widths{};
  for (const auto& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text = fmt::format("The plan for {} rank(s):\n{}", plan.ranks, fmt::join(plan.notes, "\n"));
  for (const auto& row : rows)
    text += fmt::format("\n{:{}}  {:{}}  {:{}}  {}", row[0], widths[0], row[1], widths[1], row[2], widths[2], row[3]);
  return text;
}

}  // namespace paddle_dp
