#include "executor/step/loss_terms.h"

#include <cmath>
#include <set>

#include <nlohmann/json.hpp>

#include "runtime/base/check.h"

namespace paddle_dp {

Mean weighted_total(const TermTotals& totals, int64_t samples) {
  Mean total;
  for (const auto& [name, term] : totals) {
    if (term.mean.count == 0) continue;
    total.count = static_cast<double>(std::max<int64_t>(samples, 1));
    total.sum += term.weight * term.mean.value() * total.count;
  }
  return total;
}

void TermLedger::add(const std::vector<LossTerm>& terms) {
  std::set<std::string_view> names;
  for (const LossTerm& term : terms) {
    require(!term.name.empty() && names.insert(term.name).second, "each loss term needs a name of its own, not '{}'",
            term.name);
    require(std::isfinite(term.weight), "the loss term '{}' has the weight {}", term.name, term.weight);
    entries_.emplace_back(term.name, TermTotal{{term.loss.sum().item(), term.loss.count().item()}, term.weight});
  }
}

double TermLedger::own_sum() const {
  double sum = 0;
  for (const auto& [name, term] : entries_) sum += term.mean.sum;
  return sum;
}

TermTotals TermLedger::totals(const Communicator& world) const {
  nlohmann::json own = nlohmann::json::array();
  for (const auto& [name, term] : entries_) own.push_back({name, term.weight, term.mean.sum, term.mean.count});
  std::vector<uint8_t> bytes = nlohmann::json::to_cbor(own);
  const ReceivedRows all = gather_rows(world, Tensor::wrap<uint8_t>(bytes));

  TermTotals totals;
  const uint8_t* next = all.rows.data<uint8_t>();
  for (const int64_t length : all.lengths) {
    if (length == 0) continue;
    for (const nlohmann::json& entry : nlohmann::json::from_cbor(next, next + length)) {
      const auto [name, weight, sum, count] = entry.get<std::tuple<std::string, double, double, double>>();
      TermTotal& total = totals.try_emplace(name, TermTotal{.weight = weight}).first->second;
      require(total.weight == weight,
              "the loss term '{}' has the weights {} and {}; all ranks and parts must give it one", name, total.weight,
              weight);
      total.mean.add(Mean{sum, count});
    }
    next += length;
  }
  return totals;
}

TermTotals TermLedger::totals(StepExchange& exchange) const {
  exchange.line_up(StepExchange::Kind::gather, Tensor::empty({0}, uint8), StepExchange::loss_counts);
  return totals(exchange.world());
}

}  // namespace paddle_dp
