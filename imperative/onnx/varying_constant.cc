#include "imperative/onnx/varying_constant.h"

#include <cmath>

namespace paddle_dp::onnx {
namespace {

class VaryingConstant {
 public:
  VaryingConstant(const std::vector<Tensor>& runs, GraphBuilder& builder, SizeRules& rules)
      : runs_(runs), builder_(builder), rules_(rules) {
    for (const Tensor& tensor : runs) values_.push_back(tensor.to_vector<double>());
  }

  std::optional<int> add() {
    constexpr int64_t few = int64_t{2} * Shape::max_rank;
    const bool keeps_shape = std::ranges::all_of(runs_, [&](const Tensor& t) { return t.shape() == runs_[0].shape(); });
    if (keeps_shape && runs_[0].numel() <= few) return in_shape(typed(first_elements(runs_[0].numel())), "Reshape");
    if (std::ranges::any_of(runs_, [](const Tensor& tensor) { return tensor.numel() == 0; })) return std::nullopt;
    if (has_step(0)) return in_shape(one_number(), "Expand");
    return has_step(1) ? in_shape(typed(counting()), "Reshape") : std::nullopt;
  }

 private:
  bool has_step(double step) const {
    const auto breaks = [&](double a, double b) { return a + step != b; };
    return std::ranges::all_of(values_,
                               [&](const auto& run) { return std::ranges::adjacent_find(run, breaks) == run.end(); });
  }

  // As int64, with `added` times the tensor's number of elements added to each.
  std::optional<int> first_elements(int64_t count, int64_t added = 0) {
    std::vector<Series> elements(count);
    for (const Tensor& tensor : runs_) {
      const Tensor flat = tensor.reshape({-1}).slice(0, 0, count);
      const auto is_whole = [](double value) { return std::trunc(value) == value && std::abs(value) < 0x1p53; };
      if (is_floating(flat.dtype()) && !std::ranges::all_of(flat.to_vector<double>(), is_whole)) return std::nullopt;
      const std::vector<int64_t> integers = flat.to_vector<int64_t>();
      for (int64_t i = 0; i < count; ++i) elements[i].push_back(integers[i] + added * tensor.numel());
    }
    return rules_.vector_of(elements);
  }

  std::optional<int> one_number() {
    if (std::ranges::any_of(values_, [&](const auto& run) { return run[0] != values_[0][0]; }))
      return typed(first_elements(1));
    return builder_.add_constant(runs_[0].reshape({-1})[0].clone());
  }

  std::optional<int> counting() {
    const std::optional<int> first = first_elements(1), limit = first_elements(1, 1);
    if (!first || !limit) return std::nullopt;
    const auto scalar = [&](int vector) {
      const Tensor known = builder_.graph.constants[vector];
      return known ? builder_.add_constant(known[0]) : builder_.add("Squeeze", {vector, builder_.add_integers({0})});
    };
    return builder_.add("Range", {scalar(*first), scalar(*limit), scalar(builder_.add_integers({1}))});
  }

  std::optional<int> typed(std::optional<int> integers) {
    if (!integers || runs_[0].dtype() == int64) return integers;
    return builder_.add("Cast", {*integers}, {{"to", element_type(runs_[0].dtype())}});
  }

  std::optional<int> in_shape(std::optional<int> elements, std::string_view type) {
    if (!elements || (type == "Reshape" && runs_[0].rank() == 1)) return elements;
    std::vector<Series> sizes(runs_[0].rank());
    for (const Tensor& tensor : runs_) {
      for (int axis = 0; axis < tensor.rank(); ++axis) sizes[axis].push_back(tensor.size(axis));
    }
    const std::optional<int> shape = rules_.vector_of(sizes);
    return shape ? std::optional(builder_.add(type, {*elements, *shape})) : std::nullopt;
  }

  const std::vector<Tensor>& runs_;
  std::vector<std::vector<double>> values_;
  GraphBuilder& builder_;
  SizeRules& rules_;
};

}  // namespace

std::optional<int> add_varying_constant(const std::vector<Tensor>& runs, GraphBuilder& builder, SizeRules& rules) {
  return VaryingConstant(runs, builder, rules).add();
}

}  // namespace paddle_dp::onnx
