#pragma once

#include <optional>

#include "imperative/onnx/graph.h"

namespace paddle_dp::onnx {

/// A number, as each run of the function has had it.
using Series = std::vector<int64_t>;

inline bool is_steady(const Series& series) { return std::ranges::count(series, series[0]) == std::ssize(series); }

/// A function takes sizes as plain integers, so a trace sees only their values. This finds how a value follows from the
/// shapes of the tensors before it, and adds the nodes that compute it.
///
/// Run 1 + i differs from run 0 in dynamic axis i alone. The later runs differ in all, and so test what was inferred.
class SizeRules {
 public:
  SizeRules(GraphBuilder& builder, std::vector<std::string> axes) : builder_(builder), axes_(std::move(axes)) {}

  /// Says that `value` has `sizes` along `axis`. The dynamic axes come first, in their order.
  void note(int value, int axis, const Series& sizes);

  /// An int64 vector with these elements.
  std::optional<int> vector_of(const std::vector<Series>& elements);
  /// Such as "past + length", if it is a sum of dynamic axes.
  std::optional<std::string> name_of(const Series& series) const;

 private:
  struct Known {
    Series series;
    int value = absent;
    int axis = 0;
  };
  /// The product of `factor` and some known sizes.
  struct Term {
    int64_t factor = 1;
    std::vector<size_t> sizes;
  };
  struct Rule {
    std::vector<Term> terms;
    int64_t offset = 0, divisor = 1;
  };

  std::optional<Rule> rule_for(const Series& series) const;
  std::optional<Rule> sum_of_axes(const Series& series) const;
  std::optional<Rule> line_through(const std::vector<size_t>& sizes, const Series& series) const;
  std::optional<Rule> quotient_of(size_t size, const Series& series) const;
  Series evaluate(const Rule& rule, size_t runs) const;
  int add_nodes(const Rule& rule);

  GraphBuilder& builder_;
  std::vector<std::string> axes_;
  std::vector<Known> known_;  // Each series once, from the first tensor that has it.
};

}  // namespace paddle_dp::onnx
