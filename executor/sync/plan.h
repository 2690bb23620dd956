#pragma once

#include <optional>
#include <string>
#include <vector>

#include <paddle_dp/parallel_options.h>

namespace paddle_dp {

struct Strategy;

/// All that a plan depends on of one parameter.
struct ParameterFacts {
  int64_t bytes() const { return shape.numel() * size_of(dtype); }

  std::string name;
  Shape shape;
  DType dtype = float32;
  bool is_frozen = false;
  bool is_sparse = false;
  /// Whether its memory overlaps that of another parameter.
  bool shares_memory = false;
  /// The names of the rules of the optimizers that have it.
  std::vector<std::string> optimizers{};
  /// Of its optimizer: see `UpdateRule` and `Optimizer`.
  bool needs_whole_tensors = false;
  bool updates_every_row = false;
  /// Whether it stands for a keyed table.
  bool is_keyed = false;
  /// How many tensors of its shape its optimizer keeps.
  int64_t state_tensors = 0;
  /// Whether an earlier plan has sharded it, and whether that has cut it.
  bool is_sharded = false, is_cut = false;
};

/// All that a plan depends on of the job, besides the number of ranks.
struct Hardware {
  int hosts = 1;
  bool hosts_have_equal_ranks = true;
  bool is_cpu = false;
  /// In an elastic job of two ranks on two hosts, each would send the other all its slices in every step.
  bool ranks_mirror_each_other = false;
};

/// How one parameter is kept the same on all ranks.
struct Placement {
  const Strategy* strategy = nullptr;
  /// Why it has this strategy, if the options would suggest another.
  std::string reason{};
  /// If it is sharded but cannot be cut: the rank that updates all of it.
  std::optional<int> owner{};
  /// Set if its weights are sharded: those of one block are gathered together.
  std::optional<int> block{};
};

/// Whether the options ask for it. A plan may still find no parameter that it can shard.
inline bool shards_parameters(const DataParallelOptions& options) {
  return options.shard_parameters || options.shard_within_hosts;
}

/// How a step is carried out. It is the same on all ranks.
struct Plan {
  bool shards_parameters() const;
  /// False where a rank reads sharded weights in its host's shared memory.
  bool gathers_weights() const {
    return ranks_for_a_copy > 1 && !(hardware.is_cpu && ranks_for_a_copy * hardware.hosts == ranks);
  }

  int ranks = 1;
  Hardware hardware{};
  /// How many ranks hold one copy of the sharded weights together.
  int ranks_for_a_copy = 1;
  int64_t activation_bytes = 0;
  /// The sample groups of a reproducible run, whose gradients are summed in a fixed tree; otherwise 0.
  int groups = 0;
  /// The 16-bit type in which buckets are summed, if any.
  std::optional<DType> wire_dtype{};
  /// Whether the plan needs loss scaling even if the options have no scaler.
  bool needs_scaler = false;
  int64_t bucket_bytes = 0;
  std::optional<DgcOptions> dgc{};
  std::vector<ParameterFacts> parameters;
  /// One for each of `parameters`.
  std::vector<Placement> placements;
  /// What the options imply for the whole step, in sentences.
  std::vector<std::string> notes;
};

/// The plan of step number `step`, which matters only for when DGC begins. This is the only place where options meet:
/// it throws `InvalidArgument` for every combination that cannot work, whatever the step.
Plan make_plan(const DataParallelOptions& options, std::vector<ParameterFacts> parameters, int ranks, int64_t step = 0,
               const Hardware& hardware = {});

/// The notes, and a table with a line for each parameter.
std::string to_string(const Plan& plan);

}  // namespace paddle_dp
