#include "imperative/onnx/merge.h"

#include <cstring>

#include "imperative/onnx/refusal.h"
#include "imperative/onnx/varying_constant.h"
#include "runtime/base/check.h"
#include "runtime/core/format.h"
#include "runtime/core/lazy_tensor.h"

namespace paddle_dp::onnx {
namespace {

bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (TensorKey(a) == TensorKey(b)) return true;
  if (a.shape() != b.shape() || a.dtype() != b.dtype()) return false;
  const Tensor first = peek(a).to(cpu).contiguous(), second = peek(b).to(cpu).contiguous();
  return a.numel() == 0 || std::memcmp(first.address(), second.address(), a.bytes()) == 0;
}

class Merger {
 public:
  Merger(const Runs& runs, bool may_guess)
      : runs_(runs),
        first_(runs.traced[0]),
        rules_(builder_, runs.axes, may_guess),
        merged_(first_.values.size(), absent) {}

  Merged merge(const std::vector<Input>& inputs) {
    for (const int input : first_.inputs) merged_[input] = builder_.add_input();
    for (const std::string& name : runs_.axes) note_axis(name, inputs);
    for (size_t i = 0; i < inputs.size(); ++i)
      builder_.graph.inputs.push_back(port_of(first_.inputs[i], inputs[i].name));
    const std::vector<bool> needed = needed_values(first_.nodes, first_.values.size(), first_.outputs);
    for (const Node& node : first_.nodes) {
      if (needed[node.outputs[0]]) add(node);
    }
    for (const int output : first_.outputs) builder_.graph.outputs.push_back(port_of(output, ""));
    return {std::move(builder_.graph), rules_.doubtful_axes()};
  }

 private:
  // For each axis. Empty if no tensor has held the value.
  std::vector<Series> shape_of(int value) const {
    std::vector<Series> sizes(first_.values[value].shape.value_or(Shape{}).rank());
    for (const TracedRun& run : runs_.traced) {
      const Shape shape = run.values[value].shape.value_or(Shape{});
      for (int axis = 0; axis < std::ssize(sizes); ++axis) sizes[axis].push_back(shape[axis]);
    }
    return sizes;
  }

  void note_axis(const std::string& name, const std::vector<Input>& inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      for (const auto& [given, own_name] : inputs[i].dynamic_axes) {
        const int axis = inputs[i].example.shape().axis(given), value = first_.inputs[i];
        if (own_name == name) return rules_.note(merged_[value], axis, shape_of(value)[axis]);
      }
    }
  }

  Port port_of(int value, const std::string& name) {
    Port port{name, merged(value, "an output"), first_.values[value].dtype.value_or(float32)};
    for (const Series& sizes : shape_of(value)) {
      if (is_steady(sizes)) {
        port.sizes.emplace_back(sizes[0]);
      } else {
        port.sizes.emplace_back(rules_.name_of(sizes).value_or(fmt::format("size_{}_{}", value, port.sizes.size())));
      }
    }
    return port;
  }

  int merged(int value, std::string_view user) {
    while (same_as_.contains(value)) value = same_as_[value];
    if (value == absent || merged_[value] != absent) return value == absent ? absent : merged_[value];
    std::vector<Tensor> tensors;
    tensors.reserve(runs_.traced.size());
    for (const TracedRun& run : runs_.traced) tensors.push_back(run.values[value].tensor);
    const auto other =
        std::ranges::find_if(tensors, [&](const Tensor& t) { return TensorKey(t) != TensorKey(tensors[0]); });
    if (other == tensors.end()) return merged_[value] = builder_.add_constant(tensors[0]);
    if (const std::optional<int> found = add_varying_constant(tensors, builder_, rules_))
      return merged_[value] = *found;
    refuse_constant(user, tensors, other - tensors.begin());
  }

  [[noreturn]] void refuse_constant(std::string_view user, const std::vector<Tensor>& tensors, size_t run) const {
    const auto shown = [&](size_t which) {
      const Tensor& tensor = tensors[which];
      const std::string what = tensor.numel() > Shape::max_rank
                                   ? to_string(tensor)
                                   : fmt::format("{}", fmt::join(tensor.to_vector<double>(), ", "));
      return fmt::format("{} at {}", what, runs_.describe(which));
    };
    fail(
        "export: {} uses a constant that changes between runs in a way that the file cannot follow, and would be "
        "frozen: it is {}, but {}. Compute it with ops, from arange and from sums or products of sizes, or make the "
        "axis fixed",
        user, shown(0), shown(run));
  }

  // Engines infer more from a constant shape, in which 0 copies the input's size and -1 is the rest.
  std::optional<int> plain_target_of(const Node& reshape) {
    const std::vector<Series> from = shape_of(reshape.inputs[0]);
    std::vector<Series> target = shape_of(reshape.outputs[0]);
    if (target.empty() || std::ranges::any_of(target, [](const Series& sizes) { return sizes[0] == 0; })) return {};
    for (size_t axis = 0; axis < std::min(from.size(), target.size()); ++axis) {
      if (!is_steady(target[axis]) && target[axis] == from[axis]) std::ranges::fill(target[axis], 0);
    }
    if (const auto rest = std::ranges::find_if_not(target, is_steady); rest != target.end())
      std::ranges::fill(*rest, -1);
    return rules_.vector_of(target);
  }

  bool changes_nothing(const Node& node) const {
    if (node.op == "affine" && (node.type == "Mul" || node.type == "Add")) {
      return std::ranges::all_of(runs_.traced, [&](const TracedRun& run) {
        return run.values[node.inputs[1]].tensor.item() == (node.type == "Mul" ? 1 : 0);
      });
    }
    if (node.type != "Reshape" && node.type != "Expand" && node.type != "Slice") return node.type == "Identity";
    const int from = node.inputs[0], to = node.outputs[0];
    return first_.values[from].shape && first_.values[to].shape && shape_of(from) == shape_of(to);
  }

  void add(const Node& traced) {
    const int output = traced.outputs[0];
    if (changes_nothing(traced)) return void(same_as_[output] = traced.inputs[0]);
    Node node = traced;
    const std::optional<int> target = node.type == "Reshape" ? plain_target_of(node) : std::nullopt;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      node.inputs[i] = i == 1 && target ? *target : merged(node.inputs[i], node.op);
    const bool folds =
        traced.outputs.size() == 1 && first_.values[output].tensor &&
        std::ranges::all_of(node.inputs, [&](int in) { return in == absent || builder_.graph.constants[in]; });
    const std::vector<int> outputs =
        folds ? std::vector{builder_.add_constant(first_.values[output].tensor)} : builder_.add(std::move(node));
    for (size_t i = 0; i < outputs.size(); ++i) merged_[traced.outputs[i]] = outputs[i];
    const std::vector<Series> sizes = shape_of(output);
    for (int axis = 0; axis < std::ssize(sizes); ++axis) rules_.note(merged_[output], axis, sizes[axis]);
  }

  const Runs& runs_;
  const TracedRun& first_;
  GraphBuilder builder_;
  SizeRules rules_;
  std::vector<int> merged_;     // The graph's value for each traced one.
  std::map<int, int> same_as_;  // Among the traced ones.
};

}  // namespace

std::string Runs::describe(size_t run) const {
  std::vector<std::string> parts;
  for (const auto& [axis, size] : sizes[run]) parts.push_back(fmt::format("{} = {}", axis, size));
  return parts.empty() ? fmt::format("run {}", run + 1) : fmt::format("{}", fmt::join(parts, " and "));
}

void Runs::add(TracedRun run) {
  const TracedRun& first = traced.empty() ? run : traced[0];
  const auto [own, other] = std::ranges::mismatch(run.nodes, first.nodes);
  const auto is_alike = [](const TracedValue& a, const TracedValue& b) {
    return a.dtype == b.dtype && a.shape.value_or(Shape{}).rank() == b.shape.value_or(Shape{}).rank();
  };
  if (own != run.nodes.end() || other != first.nodes.end() || run.outputs != first.outputs ||
      !std::ranges::equal(run.values, first.values, is_alike)) {
    fail<Refusal>(
        "export: the function runs other ops at {} than at {}: first {}, in place of {}. A loop or a branch on a size "
        "would be frozen. Write it with ops, or make the axis fixed",
        describe(traced.size()), describe(0), own != run.nodes.end() ? own->op : "the end",
        other != first.nodes.end() ? other->op : "the end");
  }
  for (size_t i = 0; i < run.values.size() && !traced.empty(); ++i) {
    Tensor& tensor = run.values[i].tensor;
    if (!run.values[i].is_constant()) tensor = {};
    if (tensor && have_same_bits(tensor, first.values[i].tensor)) tensor = first.values[i].tensor;
  }
  traced.push_back(std::move(run));
}

Merged merge(const Runs& runs, const std::vector<Input>& inputs, bool may_guess) {
  return Merger(runs, may_guess).merge(inputs);
}

}  // namespace paddle_dp::onnx
