#include <map>

#include "imperative/ops/support.h"

namespace paddle_dp {
namespace {

// A variable with a label for each axis. The axes of "..." get digits, counted from the last, so that they broadcast.
struct Labelled {
  Variable value;
  std::string labels;
};

using LabelSizes = std::map<char, int64_t>;

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

// Those of `labels` that are, or are not, among `others`.
std::string among(std::string labels, std::string_view others, bool wanted = true) {
  std::erase_if(labels, [&](char label) { return has(others, label) != wanted; });
  return labels;
}

Shape axes_of(const Labelled& x, std::string_view labels) {
  Shape axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(x.labels.find(label)));
  return axes;
}

Shape shape_of(std::string_view labels, const LabelSizes& sizes) {
  Shape shape;
  for (const char label : labels) shape.push_back(sizes.at(label));
  return shape;
}

std::string with_digits(std::string term, int64_t count) {
  const size_t dots = term.find("...");
  if (dots == std::string::npos) return term;
  return term.replace(
      dots, 3, std::string_view("76543210").substr(Shape::max_rank - std::clamp<int64_t>(count, 0, Shape::max_rank)));
}

bool is_well_formed(std::string term) {
  return std::ranges::all_of(with_digits(std::move(term), 0),
                             [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

class Equation {
 public:
  Equation(std::string_view equation, const std::vector<Variable>& operands) : text_(equation), operands_(operands) {
    const std::string bare = among(std::string(equation), " ", false);
    const size_t arrow = bare.find("->");
    const std::string left = bare.substr(0, arrow) + ',';
    check(std::ranges::count(left, ',') == std::ssize(operands), "it needs a term for each operand");
    for (size_t at = 0; at < left.size(); at = left.find(',', at) + 1)
      add_input(left.substr(at, left.find(',', at) - at));
    const int64_t dots = std::ranges::count_if(sizes, [](const auto& entry) { return std::isdigit(entry.first) != 0; });
    std::string right = arrow == std::string::npos ? "..." : bare.substr(arrow + 2);
    for (const auto& [label, size] : sizes) {
      if (arrow == std::string::npos && std::ranges::count(left, label) == 1) right += label;
    }
    check(is_well_formed(right), "the result is not made of letters and one \"...\"");
    output = with_digits(right, dots);
    check(std::ranges::all_of(
              output, [&](char label) { return sizes.contains(label) && std::ranges::count(output, label) == 1; }),
          "the result repeats a letter, or has one that no operand has");
  }

  std::vector<Labelled> inputs;
  std::string output;
  LabelSizes sizes;

 private:
  void add_input(const std::string& term) {
    const Variable& x = operands_[inputs.size()];
    check(is_well_formed(term), "a term is not made of letters and one \"...\"");
    const std::string labels = with_digits(term, x.rank() - std::ssize(term) + 3);
    check(std::ssize(labels) == x.rank(), "a term does not have a letter for each axis");
    for (int axis = 0; axis < x.rank(); ++axis) {
      int64_t& size = sizes.try_emplace(labels[axis], 1).first->second;
      check(size == 1 || x.size(axis) == 1 || size == x.size(axis), "axes with the same letter differ in size");
      if (size == 1) size = x.size(axis);
    }
    inputs.push_back({x, labels});
  }

  void check(bool holds, std::string_view reason) const {
    if (holds) return;
    std::string shapes;
    for (const Variable& operand : operands_) shapes += fmt::format(" {}", operand.shape());
    fail("einsum: \"{}\" does not fit the shapes{}: {}", text_, shapes, reason);
  }

  std::string_view text_;
  const std::vector<Variable>& operands_;
};

// Broadcasts the axes of size 1, and takes the diagonal of those that share a label.
Labelled with_distinct_labels(Labelled x, const LabelSizes& sizes) {
  x.value = broadcast_to(x.value, shape_of(x.labels, sizes));
  for (int first = 0; first < x.value.rank(); ++first) {
    const char label = x.labels[first];
    const auto second = static_cast<int>(x.labels.rfind(label));
    if (second == first) continue;
    Shape order;
    for (int axis = 0; axis < x.value.rank(); ++axis) {
      if (axis != first && axis != second) order.push_back(axis);
    }
    order.push_back(first), order.push_back(second);
    const int64_t size = sizes.at(label);
    const Variable diagonal = slice(flatten(permute(x.value, order), -2), -1, 0, size, size + 1);
    return with_distinct_labels({diagonal, x.labels.erase(second, 1).erase(first, 1) + label}, sizes);
  }
  return x;
}

Labelled summed_down_to(const Labelled& x, std::string_view needed) {
  const std::string summed = among(x.labels, needed, false);
  return summed.empty() ? x : Labelled{sum(x.value, axes_of(x, summed)), among(x.labels, needed)};
}

// Multiplies two operands, and sums over the labels that are not `needed` later.
Labelled contract(const Labelled& first, const Labelled& second, const std::string& needed, const LabelSizes& sizes) {
  const Labelled a = summed_down_to(first, needed + second.labels);
  const Labelled b = summed_down_to(second, needed + first.labels);
  const std::string batch = among(among(a.labels, b.labels), needed);
  const std::string inner = among(among(a.labels, b.labels), needed, false);
  const std::string rows = among(a.labels, b.labels, false);
  const std::string columns = among(b.labels, a.labels, false);
  const DType dtype = promote(a.value.dtype(), b.value.dtype());
  const auto as_matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    return reshape(permute(cast(x.value, dtype), axes_of(x, batch + down + across)),
                   {shape_of(batch, sizes).numel(), shape_of(down, sizes).numel(), shape_of(across, sizes).numel()});
  };
  const Variable left = as_matrices(a, rows, inner);
  const Variable right = as_matrices(b, inner, columns);
  const auto products = [&] {
    if (inner.empty()) return left * right;
    return is_floating(dtype) ? matmul(left, right) : sum(unsqueeze(left, 3) * unsqueeze(right, 1), 2);
  };
  const std::string labels = batch + rows + columns;
  return {reshape(products(), shape_of(labels, sizes)), labels};
}

}  // namespace

Variable einsum(std::string_view equation, const std::vector<Variable>& operands) {
  const Equation parsed(equation, operands);
  Labelled result = with_distinct_labels(parsed.inputs.front(), parsed.sizes);
  for (size_t next = 1; next < operands.size(); ++next) {
    std::string needed = parsed.output;
    for (size_t later = next + 1; later < operands.size(); ++later) needed += parsed.inputs[later].labels;
    result = contract(result, with_distinct_labels(parsed.inputs[next], parsed.sizes), needed, parsed.sizes);
  }
  result = summed_down_to(result, parsed.output);
  return permute(result.value, axes_of(result, parsed.output));
}

}  // namespace paddle_dp
