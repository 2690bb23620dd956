#include "imperative/onnx/sizes.h"

#include <fmt/format.h>

namespace paddle_dp::onnx {

void SizeRules::note(int value, int axis, const Series& sizes) {
  const bool is_axis = known_.size() < axes_.size();
  if (is_axis || (!is_steady(sizes) && std::ranges::count(known_, sizes, &Known::series) == 0))
    known_.push_back({sizes, value, axis});
}

Series SizeRules::evaluate(const Rule& rule, size_t runs) const {
  Series values(runs, rule.offset);
  for (size_t run = 0; run < runs; ++run) {
    auto sum = static_cast<uint64_t>(rule.offset);  // A wrong guess may overflow.
    for (const Term& term : rule.terms) {
      auto product = static_cast<uint64_t>(term.factor);
      for (const size_t size : term.sizes) product *= known_[size].series[run];
      sum += product;
    }
    values[run] = static_cast<int64_t>(sum) / rule.divisor;
  }
  return values;
}

std::optional<SizeRules::Rule> SizeRules::sum_of_axes(const Series& series) const {
  Rule rule;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    const Series& sizes = known_[axis].series;
    const int64_t factor = (series[axis + 1] - series[0]) / (sizes[axis + 1] - sizes[0]);
    if (factor != 0) rule.terms.push_back({factor, {axis}});
  }
  rule.offset = series[0] - evaluate(rule, 1)[0];
  return evaluate(rule, series.size()) == series ? std::optional(rule) : std::nullopt;
}

std::optional<SizeRules::Rule> SizeRules::line_through(const std::vector<size_t>& sizes, const Series& series) const {
  Rule rule{{{1, sizes}}};
  const Series products = evaluate(rule, series.size());
  const auto other = std::ranges::find_if(products, [&](int64_t product) { return product != products[0]; });
  if (other == products.end()) return std::nullopt;
  rule.terms[0].factor = (series[other - products.begin()] - series[0]) / (*other - products[0]);
  rule.offset = series[0] - evaluate(rule, 1)[0];
  return evaluate(rule, series.size()) == series ? std::optional(rule) : std::nullopt;
}

// Only rounded down or up, since a few runs cannot tell any more from a coincidence.
std::optional<SizeRules::Rule> SizeRules::quotient_of(size_t size, const Series& series) const {
  std::vector<Rule> fitting;
  for (int64_t divisor = 2; divisor <= std::ranges::max(known_[size].series); ++divisor) {
    for (const int64_t offset : {int64_t{0}, divisor - 1}) {
      const Rule rule{{{1, {size}}}, offset, divisor};
      if (evaluate(rule, series.size()) == series) fitting.push_back(rule);
    }
  }
  // Rules with two divisors would part at some other size.
  if (fitting.empty() || fitting.front().divisor != fitting.back().divisor) return std::nullopt;
  return fitting.front();
}

std::optional<SizeRules::Rule> SizeRules::rule_for(const Series& series) const {
  if (is_steady(series)) return Rule{.offset = series[0]};
  constexpr int64_t beyond_any_size = int64_t{1} << 56;
  if (std::ranges::max(series) > beyond_any_size || std::ranges::min(series) < -beyond_any_size) return std::nullopt;
  if (const auto same = std::ranges::find(known_, series, &Known::series); same != known_.end())
    return Rule{{{1, {static_cast<size_t>(same - known_.begin())}}}};
  std::optional<Rule> rule = sum_of_axes(series);
  const size_t count = known_.size();
  for (size_t a = 0; a < count && !rule; ++a) rule = line_through({a}, series);
  for (size_t a = 0; a < count * count && !rule; ++a) rule = line_through({a / count, a % count}, series);
  for (size_t a = 0; a < count * count * count && !rule; ++a)
    rule = line_through({a / count / count, a / count % count, a % count}, series);
  for (size_t a = 0; a < count && !rule; ++a) rule = quotient_of(a, series);
  return rule;
}

int SizeRules::add_nodes(const Rule& rule) {
  const auto join = [&](std::string_view type, int first, int second) {
    return first == absent ? second : builder_.add(type, {first, second});
  };
  int sum = absent;
  for (const Term& term : rule.terms) {
    int product = absent;
    for (const size_t size : term.sizes) {
      const int shape = builder_.add("Shape", {known_[size].value});
      product = join("Mul", product, builder_.add("Gather", {shape, builder_.add_integers({known_[size].axis})}));
    }
    sum = join("Add", sum, term.factor == 1 ? product : join("Mul", product, builder_.add_integers({term.factor})));
  }
  if (rule.offset != 0 || sum == absent) sum = join("Add", sum, builder_.add_integers({rule.offset}));
  return rule.divisor == 1 ? sum : join("Div", sum, builder_.add_integers({rule.divisor}));
}

std::optional<int> SizeRules::vector_of(const std::vector<Series>& elements) {
  if (std::ranges::all_of(elements, is_steady)) {
    std::vector<int64_t> values(elements.size());
    std::ranges::transform(elements, values.begin(), [](const Series& series) { return series[0]; });
    return builder_.add_integers(values);
  }
  std::vector<int> parts;
  for (const Series& series : elements) {
    const std::optional<Rule> rule = rule_for(series);
    if (!rule) return std::nullopt;
    parts.push_back(add_nodes(*rule));
  }
  return parts.size() == 1 ? parts[0] : builder_.add("Concat", parts, {{"axis", 0}});
}

std::optional<std::string> SizeRules::name_of(const Series& series) const {
  const std::optional<Rule> rule = sum_of_axes(series);
  if (!rule) return std::nullopt;
  std::vector<std::string> terms;
  for (const Term& term : rule->terms) {
    const std::string& axis = axes_[term.sizes[0]];
    terms.push_back(term.factor == 1 ? axis : fmt::format("{} * {}", term.factor, axis));
  }
  if (rule->offset != 0) terms.push_back(std::to_string(rule->offset));
  return fmt::format("{}", fmt::join(terms, " + "));
}

}  // namespace paddle_dp::onnx
