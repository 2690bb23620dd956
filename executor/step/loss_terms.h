#pragma once

#include <map>

#include <paddle_dp/metrics.h>

#include "executor/step/exchange.h"

// A loss of several terms. Each term is divided by its own count over the global batch.
namespace paddle_dp {

struct TermTotal {
  Mean mean;
  double weight = 1;
};
using TermTotals = std::map<std::string, TermTotal>;

/// The weighted total of the terms that have counted anything, as the mean of `samples`. Its count is 0 if none has.
Mean weighted_total(const TermTotals& totals, int64_t samples);

/// The sums and counts of the terms that one rank has seen.
class TermLedger {
 public:
  /// Throws if two of them have one name. On a card, it waits for their values.
  void add(const std::vector<LossTerm>& terms);
  bool is_empty() const { return entries_.empty(); }
  /// Of this rank's sums, to tell whether they are finite.
  double own_sum() const;

  /// Collective: the totals over all ranks, added in the order of the parts. Throws if a term has two weights.
  TermTotals totals(const Communicator& world) const;
  /// The same in the middle of a step, where the ranks that have no loss stand in.
  TermTotals totals(StepExchange& exchange) const;

 private:
  std::vector<std::pair<std::string, TermTotal>> entries_;
};

}  // namespace paddle_dp
