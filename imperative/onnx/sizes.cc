#include "imperative/onnx/sizes.h"

#include <fmt/format.h>

namespace paddle_dp::onnx {

void SizeRules::note(int value, int axis, const Series& sizes) {
  const bool is_axis = known_.size() < axes_.size();
  if (is_axis || (!is_steady(sizes) && std::ranges::count(known_, sizes, &Known::series) == 0))
    known_.push_back({sizes, value, axis});
}

int64_t SizeRules::evaluate(const Rule& rule, const std::function<int64_t(size_t)>& size_of) {
  auto sum = static_cast<uint64_t>(rule.offset);  // A wrong guess may overflow.
  for (const Term& term : rule.terms) {
    uint64_t product = 1;
    for (const size_t size : term.sizes) product *= size_of(size);
    sum += (product + term.offset) / term.divisor * term.factor;
  }
  return static_cast<int64_t>(sum);
}

int64_t SizeRules::in_run(const Rule& rule, size_t run) const {
  return evaluate(rule, [&](size_t size) { return known_[size].series[run]; });
}

bool SizeRules::fits(const Rule& rule, const Series& series) const {
  for (size_t run = 0; run < series.size(); ++run) {
    if (in_run(rule, run) != series[run]) return false;
  }
  return true;
}

std::optional<SizeRules::Rule> SizeRules::sum_of_axes(const Series& series) const {
  Rule rule;
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    const Series& sizes = known_[axis].series;
    const int64_t factor = (series[axis + 1] - series[0]) / (sizes[axis + 1] - sizes[0]);
    if (factor != 0) rule.terms.push_back({factor, {axis}});
  }
  rule.offset = series[0] - in_run(rule, 0);
  return fits(rule, series) ? std::optional(rule) : std::nullopt;
}

std::optional<SizeRules::Rule> SizeRules::fitted(Rule rule, const Series& series) const {
  const Rule first{{rule.terms[0]}};
  size_t other = 1;
  while (other < series.size() && in_run(first, other) == in_run(first, 0)) ++other;
  if (other == series.size()) return std::nullopt;
  rule.terms[0].factor = 0;
  const int64_t unexplained = series[other] - series[0] - (in_run(rule, other) - in_run(rule, 0));
  rule.terms[0].factor = unexplained / (in_run(first, other) - in_run(first, 0));
  rule.offset = series[0] - in_run(rule, 0);
  return fits(rule, series) ? std::optional(rule) : std::nullopt;
}

// Such as n / 2, n - n / 2, or what pads n to a multiple of 32.
std::optional<SizeRules::Rule> SizeRules::with_quotient_of(size_t size, const Series& series) const {
  constexpr int64_t most_divisor = 256, sizes_compared = 2048;
  std::optional<Rule> first;
  for (int64_t choice = 0; choice < (most_divisor - 1) * 6; ++choice) {
    const int64_t divisor = 2 + choice / 6, rounds_up = choice % 2, of_size = (choice / 2 + 1) % 3 - 1;
    Rule form{{{1, {size}, rounds_up * (divisor - 1), divisor}}};
    if (of_size != 0) form.terms.push_back({of_size, {size}});
    const std::optional<Rule> rule = fitted(form, series);
    if (rule && !first) first = rule;
    for (int64_t n = 1; rule && !may_guess_ && n <= sizes_compared; ++n) {
      if (evaluate(*rule, [=](size_t) { return n; }) != evaluate(*first, [=](size_t) { return n; }))
        return std::nullopt;
    }
  }
  return first;
}

std::optional<SizeRules::Rule> SizeRules::rule_for(const Series& series) const {
  if (is_steady(series)) return Rule{.offset = series[0]};
  constexpr int64_t beyond_any_size = int64_t{1} << 56;
  if (std::ranges::max(series) > beyond_any_size || std::ranges::min(series) < -beyond_any_size) return std::nullopt;
  if (const auto same = std::ranges::find(known_, series, &Known::series); same != known_.end())
    return Rule{{{1, {static_cast<size_t>(same - known_.begin())}}}};
  std::optional<Rule> rule = sum_of_axes(series);
  const size_t count = known_.size();
  for (size_t a = 0; a < count && !rule; ++a) rule = fitted({{{1, {a}}}}, series);
  for (size_t a = 0; a < count * count && !rule; ++a) rule = fitted({{{1, {a / count, a % count}}}}, series);
  for (size_t a = 0; a < count * count * count && !rule; ++a)
    rule = fitted({{{1, {a / count / count, a / count % count, a % count}}}}, series);
  for (size_t a = 0; a < count && !rule; ++a) rule = with_quotient_of(a, series);
  for (size_t a = 0; a < count * count && !rule; ++a) rule = fitted({{{1, {a / count}}, {1, {a % count}}}}, series);
  return rule;
}

void SizeRules::note_doubts(const Rule& rule, const Series& series) {
  // A polynomial of the axes is not among the coincidences that strides and quotients cause.
  const auto is_polynomial = [&](const Series& values) {
    bool is_product = false;
    for (size_t a = 0; a < axes_.size() * axes_.size(); ++a)
      is_product |= fitted({{{1, {a / axes_.size(), a % axes_.size()}}}}, values).has_value();
    return is_product || sum_of_axes(values);
  };
  for (const Term& term : rule.terms) {
    for (const size_t size : term.sizes) {
      const Series& values = known_[size].series;
      if (term.divisor == 1 && is_polynomial(values)) continue;
      for (size_t axis = 0; axis < axes_.size(); ++axis) {
        if (values[axis + 1] != values[0] || series[axis + 1] != series[0]) doubtful_axes_.insert(axes_[axis]);
      }
    }
  }
}

int SizeRules::add_nodes(const Rule& rule) {
  const auto join = [&](std::string_view type, int first, int second) {
    return first == absent ? second : builder_.add(type, {first, second});
  };
  const auto apply = [&](std::string_view type, int value, int64_t number, int64_t neutral) {
    return number == neutral && value != absent ? value : join(type, value, builder_.add_integers({number}));
  };
  int sum = absent;
  for (const Term& term : rule.terms) {
    int product = absent;
    for (const size_t size : term.sizes) {
      const int shape = builder_.add("Shape", {known_[size].value});
      product = join("Mul", product, builder_.add("Gather", {shape, builder_.add_integers({known_[size].axis})}));
    }
    const int quotient = apply("Div", apply("Add", product, term.offset, 0), term.divisor, 1);
    sum = join("Add", sum, apply("Mul", quotient, term.factor, 1));
  }
  return apply("Add", sum, rule.offset, 0);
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
    note_doubts(*rule, series);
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
