#pragma once

#include "executor/step/loss_terms.h"
#include "executor/sync/synchroniser.h"

namespace paddle_dp {

/// Keeps each loss term's gradients apart until the terms' counts are known. That is needed when a rank has several
/// parts, because the counts of the later ones are not known during the first one's backward.
class TermGradients {
 public:
  explicit TermGradients(Synchroniser& synchroniser) : synchroniser_(synchroniser) {}

  bool is_empty() const { return gradients_.empty(); }
  /// Moves the parameters' gradients to those of a term in a sample group.
  void take(int group, const std::string& term);
  /// Gives each parameter the group's total, in which each term counts `numerator` over its count times.
  void give_back(int group, const TermTotals& totals, double numerator);

 private:
  Synchroniser& synchroniser_;
  // By group and by term, with an entry for each parameter.
  std::map<int, std::map<std::string, std::vector<Gradient>>> gradients_;
};

}  // namespace paddle_dp
