#include "executor/sync/plan.h"

#include <numeric>

#include <fmt/format.h>

#include "executor/data/sample_groups.h"
#include "executor/sync/blocks.h"
#include "executor/sync/memory_need.h"
#include "executor/sync/strategies.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

void require_possible_sharding(const DataParallelOptions& options, const Hardware& hardware) {
  if (!shards_parameters(options)) return;
  require(!options.compression.dgc, "sharded parameters cannot use DGC, under which each rank updates all weights");
  require(options.sharded_update != false, "sharded parameters need a sharded update; do not turn that off");
  require(!options.shard_within_hosts || hardware.hosts_have_equal_ranks,
          "sharding within hosts needs the same number of ranks on each; shard over all ranks instead");
}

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
  require(!parameter.is_cut || parameter.is_frozen || !parameter.needs_whole_tensors,
          "DataParallel: {} needs whole tensors, but {} has been sharded for another optimizer; carry the weights over "
          "to a new model, with save_model and load_model",
          fmt::join(parameter.optimizers, ""), parameter.name);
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

// Biases and the norms' weights stay whole. They are a ten-thousandth of a large model, and under `Autocast` they would
// have their block gathered a second time, in float32.
bool shards_weights_of(const DataParallelOptions& options, const ParameterFacts& parameter, int ranks) {
  constexpr int64_t longest_whole_vector = 1 << 16;
  if (parameter.is_sharded) return true;
  const bool is_small = parameter.shape.numel() <= (parameter.shape.rank() <= 1 ? longest_whole_vector : 0);
  return shards_parameters(options) && ranks > 1 && !is_small && !parameter.shares_memory &&
         (parameter.is_frozen || (!parameter.optimizers.empty() && !parameter.is_sparse));
}

Placement place(const DataParallelOptions& options, const ParameterFacts& parameter, int ranks, int64_t step,
                const Hardware& hardware) {
  if (parameter.is_keyed) {
    const bool is_trained = !parameter.is_frozen && !parameter.optimizers.empty();
    return {&keyed_strategy, is_trained ? "a step updates only its own ids' rows" : "it is only read"};
  }
  if (parameter.is_frozen) return {&frozen_strategy};
  if (parameter.optimizers.empty())
    return {&averaged_strategy, "no optimizer here has it; if nothing trains it, freeze it to save this work"};

  if (shards_weights_of(options, parameter, ranks)) return {&sharded_parameters_strategy};

  const std::optional<DgcOptions>& dgc = options.compression.dgc;
  std::string reason;
  if (dgc && suits_dgc(*dgc, parameter)) {
    if (step >= dgc->begin_step) return {&dgc_strategy};
    reason = fmt::format("until DGC begins, after step {}", dgc->begin_step);
  }
  const Strategy* unsharded = parameter.is_sparse ? &replicated_rows_strategy : &replicated_strategy;
  if (!options.sharded_update.value_or(!compresses(options) || shards_parameters(options))) return {unsharded, reason};
  if (parameter.shares_memory) return {unsharded, "it shares memory with another parameter, so it cannot be cut"};
  // A card's memory is scarcer than the host's, where the snapshots have the whole state anyway.
  if (hardware.ranks_mirror_each_other && hardware.is_cpu && !parameter.is_sparse && !options.sharded_update &&
      !shards_parameters(options))
    return {unsharded,
            "each of two elastic hosts needs all its state, and computes that sooner than it would receive it"};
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
    const bool is_divided = plan.placements[i].strategy == &sharded_update_strategy || plan.placements[i].block;
    if (is_divided && plan.parameters[i].needs_whole_tensors) uncut.push_back(i);
  }
  std::ranges::stable_sort(uncut, std::greater{}, [&](size_t i) { return plan.parameters[i].shape.numel(); });
  std::vector<int64_t> elements(plan.ranks);
  for (const size_t i : uncut) {
    const auto lightest = std::ranges::min_element(elements);
    *lightest += plan.parameters[i].shape.numel();
    plan.placements[i].owner = static_cast<int>(lightest - elements.begin());
  }
}

std::string note_on_sharding(const Plan& plan) {
  if (plan.ranks == 1) return "One rank has no other to share its parameters with.";
  if (!plan.shards_parameters()) return "No parameter can be sharded: vectors and sparse tables stay whole.";
  return fmt::format(
      "The weights exist once{}, {}. Their gradients are reduce-scattered a block at a time. Vectors and sparse tables "
      "stay whole.",
      plan.ranks_for_a_copy < plan.ranks ? " on each host" : "",
      plan.gathers_weights() ? "and each block is all-gathered for its forward and its backward"
                             : "where every rank reads them without a gather");
}

std::vector<std::string> notes_on(const Plan& plan, const DataParallelOptions& options) {
  std::vector<std::string> notes{to_string(MemoryNeed::of(plan))};
  if (shards_parameters(options) || plan.shards_parameters()) notes.push_back(note_on_sharding(plan));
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
  if (compresses(options) && !options.sharded_update && !shards_parameters(options) && plan.ranks > 1)
    notes.emplace_back(
        "The update is not sharded unless you ask for it, because the weights would travel uncompressed.");
  return notes;
}

}  // namespace

bool Plan::shards_parameters() const {
  return std::ranges::any_of(placements, [](const Placement& placement) { return placement.block.has_value(); });
}

Plan make_plan(const DataParallelOptions& options, std::vector<ParameterFacts> parameters, int ranks, int64_t step,
               const Hardware& hardware) {
  require_possible(options);
  require_possible_sharding(options, hardware);
  std::ranges::for_each(parameters, require_trainable);
  // One rank of a reproducible run must round as several do.
  Plan plan{.ranks = ranks,
            .hardware = hardware,
            .ranks_for_a_copy = options.shard_within_hosts ? ranks / hardware.hosts : ranks,
            .activation_bytes = options.activation_bytes,
            .groups = options.shards,
            .wire_dtype = ranks > 1 || options.shards > 0 ? options.compression.dtype : std::nullopt,
            .needs_scaler = options.compression.dtype == float16,
            .bucket_bytes = options.bucket_bytes,
            .dgc = options.compression.dgc,
            .parameters = std::move(parameters)};
  std::vector<size_t> sharded;
  for (const ParameterFacts& parameter : plan.parameters) {
    if (shards_weights_of(options, parameter, ranks)) sharded.push_back(plan.placements.size());
    plan.placements.push_back(place(options, parameter, ranks, step, hardware));
  }
  assign_blocks(plan, sharded);
  assign_owners(plan);
  plan.notes = notes_on(plan, options);
  return plan;
}

std::string to_string(const Plan& plan) {
  std::vector<std::array<std::string, 4>> rows{{"parameter", "shape", "optimizer", "strategy"}};
  for (size_t i = 0; i < plan.parameters.size(); ++i) {
    const ParameterFacts& parameter = plan.parameters[i];
    const auto& [strategy, reason, owner, block] = plan.placements[i];
    rows.push_back({parameter.name, to_string(parameter.shape),
                    parameter.optimizers.empty() ? "none" : parameter.optimizers[0],
                    fmt::format("{}{}{}{}", strategy->name, block ? fmt::format(", in block {}", *block) : "",
                                owner ? fmt::format(", whole on rank {}", *owner) : "",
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
