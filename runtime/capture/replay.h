#pragma once

#include "runtime/capture/passes.h"
#include "runtime/capture/pool.h"
#include "runtime/core/graph.h"

namespace paddle_dp::capture {

/// A recording that is ready to run again.
class Replay {
 public:
  /// `device` is the one that the step runs on. Besides that, it may have used the CPU.
  Replay(Recording recording, Device device);

  /// Whether its guards hold, and all the older tensors that it uses still have an owner.
  bool is_valid() const;
  /// Runs it, unless the pool declines. It must be valid.
  bool run(Pool& pool);

  struct Size {
    int64_t recorded_kernels = 0, kernels = 0, graphs = 0, pool_bytes = 0;
  };
  Size size() const;

 private:
  // Neighbouring nodes of one kind.
  struct Segment {
    std::span<const Node> nodes;
    std::optional<Graph> graph{};
  };

  void place_in(std::byte* memory);
  void run_nodes(std::span<const Node> nodes) const;
  void hand_over_results(std::span<const Node> nodes);

  Recording recording_;
  Device device_;
  int64_t recorded_kernels_ = 0;
  MemoryPlan plan_;
  std::vector<Segment> segments_;
  std::vector<Tensor> origins_;  // For each buffer.
  std::vector<int> lasting_, written_lasting_;
  std::byte* memory_ = nullptr;  // That which the nodes are bound to.
};

}  // namespace paddle_dp::capture
