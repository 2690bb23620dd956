#include "models/ctr/column_roles.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace paddle_dp::models {
namespace {

using Words = std::initializer_list<std::string_view>;

std::vector<std::string> words_of(const std::string& name) {
  std::vector<std::string> words(1);
  for (const unsigned char letter : name) {
    if (std::isalpha(letter) != 0) words.back() += static_cast<char>(letter);
    if (std::isalpha(letter) == 0 && !words.back().empty()) words.emplace_back();
  }
  if (words.size() > 1 && words.back().empty()) words.pop_back();
  return words;
}

// Names are in lower case, so "eventTime" is found by its ending.
bool has_word(const std::vector<std::string>& words, Words whole, Words endings = {}) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    return std::ranges::count(whole, word) > 0 ||
           std::ranges::any_of(endings, [&](std::string_view ending) { return word.ends_with(ending); });
  });
}

}  // namespace

Role infer_role(const std::string& name, const std::vector<std::string>& cells, DecimalMark mark) {
  std::vector<double> times;
  std::set<std::string> distinct, with_fractions;
  size_t dates = 0;
  for (const std::string& cell : cells) {
    const std::optional<double> number = parse_number(cell, mark);
    if (number && std::isnan(*number)) continue;
    distinct.insert(cell);
    times.push_back(parse_time(cell, mark).value_or(NAN));
    dates += parse_date(cell) ? 1 : 0;
    if (number && *number != std::trunc(*number) && cell.find_first_of(".,") != std::string::npos)
      with_fractions.insert(cell);
  }
  if (dates > 0 && dates == times.size()) return Role::time;

  constexpr size_t most_of_a_category = 20;
  const bool is_varied = distinct.size() > most_of_a_category;
  const std::vector<std::string> words = words_of(name);
  const bool names_category = has_word({words.back()}, {"id", "ids", "key", "code", "hash", "type", "bucket", "level"});
  const bool names_time = has_word(words, {"ts", "dt", "at", "date", "epoch", "stamp"}, {"time", "timestamp"});
  const bool names_amount =
      has_word(words, {"bid", "fee"},
               {"price", "amount", "cost", "revenue", "income", "salary", "spend", "balance", "duration"});
  if (!times.empty() && !names_category && std::ranges::none_of(times, [](double time) { return std::isnan(time); })) {
    constexpr double year_1990 = 6.3e8, year_2040 = 2.2e9;
    const bool could_be_times = std::ranges::min(times) > year_1990 && std::ranges::max(times) < year_2040;
    // Ids may lie in that range too, so a column whose name does not say "time" must be in order, or have no name.
    if (could_be_times && (names_time || (is_varied && (name.empty() || std::ranges::is_sorted(times)))))
      return Role::time;
    if (is_varied && (names_time || names_amount)) return Role::numbers;
  }
  return with_fractions.size() > most_of_a_category ? Role::numbers : Role::ids;
}

}  // namespace paddle_dp::models
