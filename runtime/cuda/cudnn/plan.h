#pragma once

#include <deque>
#include <functional>

#include "runtime/cuda/cudnn/graph.h"

namespace paddle_dp::cuda::cudnn {

/// The card to plan for: the one that `handle` is open on, or else one that `properties` only describes.
struct Target {
  cudnnHandle_t handle = nullptr;
  Descriptor properties;
};

/// Which engines will do, among those that are deterministic and round neither their inputs nor their sums.
struct EngineRules {
  /// For float32, tensor cores mean TF32.
  bool tensor_cores = true;
  /// Whether an engine may compile its kernels when it is chosen. They are unloaded with the plan, so such a plan must
  /// outlive the work that it has queued, and the CUDA graphs that have captured it.
  bool compiled_at_run_time = false;
  int64_t largest_workspace = 0;
};

/// A graph and its best engine. The ranking is a heuristic's and not a timing's, so that every rank and every run gets
/// the same one.
class Plan {
 public:
  /// Does not throw if cuDNN refuses what `describe_graph` makes, but has no engine then.
  Plan(const Target& target, const EngineRules& rules, const std::function<Graph()>& describe_graph);

  bool has_engine() const { return static_cast<bool>(execution_); }
  /// Why it has none.
  const std::string& refusal() const { return refusal_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }

  /// Queues the graph on the handle's stream. `addresses` has an entry for each slot.
  cudnnStatus_t execute(std::span<void* const> addresses, void* workspace) const;
  /// Gives up the engine because of `cause`, and takes the next best, if there is one.
  void replace_engine(std::string cause);

 private:
  void rank_engines(cudnnBackendHeurMode_t mode);
  bool follows_rules(const Descriptor& configuration) const;

  Target target_;
  EngineRules rules_;
  Graph graph_;
  Descriptor operations_, execution_;
  std::deque<cudnnBackendHeurMode_t> unasked_{CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK};
  std::deque<Descriptor> candidates_;  // The best first.
  int64_t workspace_bytes_ = 0;
  std::string refusal_;
};

}  // namespace paddle_dp::cuda::cudnn
