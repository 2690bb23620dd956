#pragma once

#include <optional>
#include <set>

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
  /// With `may_guess`, it takes the first of several rules that fit, as more runs will follow.
  SizeRules(GraphBuilder& builder, std::vector<std::string> axes, bool may_guess)
      : builder_(builder), axes_(std::move(axes)), may_guess_(may_guess) {}

  /// Says that `value` has `sizes` along `axis`. The dynamic axes come first, in their order.
  void note(int value, int axis, const Series& sizes);

  /// An int64 vector with these elements.
  std::optional<int> vector_of(const std::vector<Series>& elements);
  /// Such as "past + length", if it is a sum of dynamic axes.
  std::optional<std::string> name_of(const Series& series) const;
  /// The axes that a rule which rounds has depended on. A few runs cannot tell such rules apart.
  const std::set<std::string>& doubtful_axes() const { return doubtful_axes_; }

 private:
  struct Known {
    Series series;
    int value = absent;
    int axis = 0;
  };
  /// (The product of some known sizes + `offset`) / `divisor` * `factor`.
  struct Term {
    int64_t factor = 1;
    std::vector<size_t> sizes;
    int64_t offset = 0, divisor = 1;
  };
  struct Rule {
    std::vector<Term> terms;
    int64_t offset = 0;
  };

  std::optional<Rule> rule_for(const Series& series) const;
  std::optional<Rule> sum_of_axes(const Series& series) const;
  /// `rule`, if some factor of its first term and some offset make it fit.
  std::optional<Rule> fitted(Rule rule, const Series& series) const;
  std::optional<Rule> with_quotient_of(size_t size, const Series& series) const;
  /// `size_of` gives each known size.
  static int64_t evaluate(const Rule& rule, const std::function<int64_t(size_t)>& size_of);
  int64_t in_run(const Rule& rule, size_t run) const;
  bool fits(const Rule& rule, const Series& series) const;
  void note_doubts(const Rule& rule, const Series& series);
  int add_nodes(const Rule& rule);

  GraphBuilder& builder_;
  std::vector<std::string> axes_;
  bool may_guess_;
  std::set<std::string> doubtful_axes_;
  std::vector<Known> known_;  // Each series once, from the first tensor that has it.
};

}  // namespace paddle_dp::onnx
