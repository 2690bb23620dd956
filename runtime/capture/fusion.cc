#include <utility>

#include "runtime/capture/passes.h"
#include "runtime/kernels/fused_map.h"

namespace paddle_dp::capture {
namespace {

bool is_one_element(const ViewLayout& layout) {
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0) return false;
  }
  return true;
}

bool has_no_gaps(const ViewLayout& layout) {
  std::vector<std::pair<int64_t, int64_t>> strides_and_sizes;
  for (int axis = 0; axis < layout.shape.rank(); ++axis) {
    if (layout.shape[axis] != 1) strides_and_sizes.emplace_back(layout.strides[axis], layout.shape[axis]);
  }
  std::ranges::sort(strides_and_sizes);
  int64_t expected = 1;
  return std::ranges::all_of(strides_and_sizes, [&](const auto& axis) {
    return axis.first == std::exchange(expected, expected * axis.second);
  });
}

bool walks_alike(const ViewLayout& a, const ViewLayout& b) {
  for (int axis = 0; axis < a.shape.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

// A `Map`'s inputs and then its output, as the vectors that `FusedMap` takes. Empty if they are not such.
std::vector<View> as_vectors(const Node& node) {
  if (node.kind != Node::Kind::kernel || !function_of_map(node.primitive->type())) return {};
  const ViewLayout& output = node.views.back().layout;
  if (output.shape.numel() == 0 || !has_no_gaps(output)) return {};
  std::vector<View> vectors;
  for (const View& view : node.views) {
    const ViewLayout& layout = view.layout;
    if (layout.dtype != float32 && !is_half(layout.dtype)) return {};
    if (!is_one_element(layout) && !walks_alike(layout, output)) return {};
    const int64_t length = is_one_element(layout) ? 1 : output.shape.numel();
    vectors.push_back({view.buffer, {layout.offset, {length}, {1}, layout.dtype}, view.is_written});
  }
  return vectors;
}

bool is_same_vector(const View& a, const View& b) { return a.buffer == b.buffer && a.layout == b.layout; }

// Neighbouring maps that can run as one.
class Run {
 public:
  size_t size() const { return steps_.size(); }

  bool try_add(const Node& node) {
    const std::vector<View> vectors = as_vectors(node);
    if (vectors.empty() || !fits(vectors)) return false;
    FusedMap::Step step{.function = function_of_map(node.primitive->type()).value_or(0),
                        .dtype = vectors.back().layout.dtype};
    node.primitive->numbers().value_or("").copy(step.settings, sizeof step.settings);
    for (size_t i = 0; i + 1 < vectors.size(); ++i) {
      if (value_of(vectors[i]) < 0) inputs_.push_back(vectors[i]);
      step.arguments[i] = value_of(vectors[i]);
    }
    steps_.push_back(step);
    results_.push_back(vectors.back());
    return true;
  }

  Node fused(const std::function<bool(int buffer)>& is_used_later) const {
    FusedMap map{results_[0].layout.shape[0], steps_, std::vector<Tensor>(inputs_.size())};
    std::vector<View> views = inputs_;
    for (size_t i = 0; i < results_.size(); ++i) {
      const bool is_overwritten = value_of(results_[i]) != FusedMap::most_inputs + static_cast<int>(i);
      if (is_overwritten || !is_used_later(results_[i].buffer)) continue;
      map.steps[i].output = static_cast<int>(map.outputs.size());
      map.outputs.emplace_back();
      views.push_back(results_[i]);
    }
    Node node{Node::Kind::kernel, std::make_unique<detail::PrimitiveCopy<FusedMap>>(map), {}, views};
    for (const detail::Operand& operand : node.primitive->operands()) node.places.push_back(operand.tensor);
    return node;
  }

 private:
  // The place of its newest value in the list of values, or -1.
  int value_of(const View& vector) const {
    for (int i = static_cast<int>(results_.size()) - 1; i >= 0; --i) {
      if (is_same_vector(results_[i], vector)) return FusedMap::most_inputs + i;
    }
    const auto input = std::ranges::find_if(inputs_, [&](const View& other) { return is_same_vector(other, vector); });
    return input != inputs_.end() ? static_cast<int>(input - inputs_.begin()) : -1;
  }

  // An element must not depend on what the run writes at another position.
  bool fits(const std::vector<View>& vectors) const {
    if (!results_.empty() && vectors.back().layout.shape != results_[0].layout.shape) return false;
    const auto new_inputs =
        std::count_if(vectors.begin(), vectors.end() - 1, [&](const View& vector) { return value_of(vector) < 0; });
    if (steps_.size() == FusedMap::most_steps || inputs_.size() + new_inputs > FusedMap::most_inputs) return false;
    return std::ranges::none_of(vectors, [&](const View& vector) {
      const auto clashes = [&](const View& other) {
        return other.buffer == vector.buffer && other.layout != vector.layout &&
               (other.is_written || vector.is_written);
      };
      return std::ranges::any_of(inputs_, clashes) || std::ranges::any_of(results_, clashes) ||
             std::ranges::any_of(vectors, clashes);
    });
  }

  std::vector<FusedMap::Step> steps_;
  std::vector<View> inputs_, results_;
};

}  // namespace

void fuse_maps(Recording& recording) {
  std::vector<Node>& nodes = recording.nodes;
  std::vector<size_t> last_user(recording.buffers.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const View& view : nodes[i].views) last_user[view.buffer] = i;
  }
  std::vector<Node> fused;
  for (size_t first = 0; first < nodes.size();) {
    Run run;
    size_t end = first;
    while (end < nodes.size() && run.try_add(nodes[end])) ++end;
    if (run.size() < 2) {
      fused.push_back(std::move(nodes[first++]));
      continue;
    }
    Node node = run.fused([&](int buffer) {
      return recording.buffers[buffer].kind != Buffer::Kind::temporary || last_user[buffer] >= end;
    });
    if (std::ranges::any_of(node.views, &View::is_written)) fused.push_back(std::move(node));
    first = end;
  }
  nodes = std::move(fused);
}

}  // namespace paddle_dp::capture
