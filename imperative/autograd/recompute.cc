#include <unordered_set>

#include "imperative/autograd/engine.h"
#include "imperative/autograd/part_context.h"

namespace paddle_dp {
namespace {

// The nodes from before `start` that `output` was computed from. Their values are not needed, only their identity.
std::vector<Variable> older_sources(const Variable& output, uint64_t start) {
  std::vector<Variable> sources;
  std::unordered_set<const autograd::Node*> seen;
  std::vector<std::shared_ptr<autograd::Node>> unvisited{autograd::Access::node(output)};
  while (!unvisited.empty()) {
    const std::shared_ptr<autograd::Node> node = std::move(unvisited.back());
    unvisited.pop_back();
    if (!node || !seen.insert(node.get()).second) continue;
    if (node->sequence < start) {
      sources.push_back(autograd::Access::make(Tensor::wrap(nullptr, node->shape, node->dtype, node->device), node));
    } else {
      unvisited.insert(unvisited.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  return sources;
}

}  // namespace

Variable recompute(const std::function<Variable()>& block) {
  if (NoGrad::is_active()) return block();
  thread_local uint64_t calls_outside_steps = 0;
  PartContext outside_steps{.step = ++calls_outside_steps};
  PartContext& context = PartContext::current() != nullptr ? *PartContext::current() : outside_steps;
  PartContext replay = context;
  replay.discard_changes();  // Running statistics count the block once.

  const PartScope scope(context);
  const uint64_t start = autograd::next_sequence();
  const Variable first = block();
  const std::vector<Variable> sources = older_sources(first, start);
  const auto derivative = [block, replay, half = Autocast::current()](Backward& back) {
    const bool higher = back.is_recorded();
    PartContext as_before = replay;
    const PartScope same_masks(as_before);
    const NoGrad recorded(false);
    const Autocast same_types(half);
    const uint64_t restart = autograd::next_sequence();
    const Variable again = block();
    const std::vector<Variable> inputs = older_sources(again, restart);
    autograd::Engine engine(again, &inputs, {.seed = back.gradient(), .create_graph = higher}, restart);
    engine.run();
    engine.hand_wanted_gradients_to(back);
  };
  return record("recompute", first.value(), sources, derivative);
}

}  // namespace paddle_dp
