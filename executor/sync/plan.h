#pragma once

#include <optional>
#include <string>
#include <vector>

#include <paddle_dp/parallel_options.h>

namespace paddle_dp {

struct Strategy;

/// All that a plan depends on of one parameter.
struct ParameterFacts {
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
};

/// How one parameter is kept the same on all ranks.
struct Placement {
  const Strategy* strategy = nullptr;
  /// Why it has this strategy, if the options would suggest another.
  std::string reason{};
  /// Under a sharded update that cannot cut the parameter: the rank that updates all of it.
  std::optional<int> owner{};
};

/// How a step is carried out. It is the same on all ranks.
struct Plan {
  int ranks = 1;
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
Plan make_plan(const DataParallelOptions& options, std::vector<ParameterFacts> parameters, int ranks, int64_t step = 0);

/// The notes, and a table with a line for each parameter.
std::string to_string(const Plan& plan);

}  // namespace paddle_dp
