#include "models/ctr/column_roles.h"

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include <paddle_dp/programs/datasets/lines.h>

#include "runtime/base/check.h"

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
  std::vector<double> times;  // A number that is no time stands as it is, and any other cell as NaN.
  std::set<std::string> distinct, with_fractions;
  size_t dates = 0;
  for (const std::string& cell : cells) {
    const std::optional<double> number = parse_number(cell, mark);
    if (number && std::isnan(*number)) continue;
    distinct.insert(cell);
    const double time = parse_time(cell, mark).value_or(NAN);
    times.push_back(std::isnan(time) ? number.value_or(NAN) : time);
    dates += parse_date(cell) ? 1 : 0;
    if (number && *number != std::trunc(*number) && cell.find_first_of(".,") != std::string::npos)
      with_fractions.insert(cell);
  }
  if (distinct.empty()) return Role::ids;
  if (dates == times.size()) return Role::time;

  constexpr size_t most_of_a_category = 20;
  const bool is_varied = distinct.size() > most_of_a_category;
  const std::vector<std::string> words = words_of(name);
  const bool names_category =
      has_word({words.back()}, {"id", "ids", "key", "code", "hash", "type", "bucket", "level", "version"});
  const bool names_time = has_word(words, {"ts", "dt", "at", "date", "epoch", "stamp"}, {"time", "timestamp"});
  const bool names_amount =
      has_word(words, {"bid", "fee"},
               {"price", "amount", "cost", "revenue", "income", "salary", "spend", "balance", "duration"}) ||
      name.starts_with("price") || name.starts_with("amount");
  if (names_category) return Role::ids;
  if (std::ranges::none_of(times, [](double time) { return std::isnan(time); })) {
    constexpr double year_1990 = 6.3e8, year_2040 = 2.2e9;
    const auto in_range =
        std::ranges::count_if(times, [](double time) { return time > year_1990 && time < year_2040; });
    const bool could_be_times = names_time ? 2 * in_range > std::ssize(times) : in_range == std::ssize(times);
    // Ids may lie in that range too, so a column whose name does not say "time" must be in order, or have no name.
    if (could_be_times && (names_time || (is_varied && (name.empty() || std::ranges::is_sorted(times)))))
      return Role::time;
    if (names_amount || (is_varied && names_time)) return Role::numbers;
  }
  if (with_fractions.size() > most_of_a_category) return Role::numbers;

  const auto all_match = [&](const std::regex& pattern) {
    constexpr size_t longest = 40;
    return std::ranges::all_of(
        distinct, [&](const std::string& cell) { return cell.size() <= longest && std::regex_match(cell, pattern); });
  };
  static const std::regex slashed_date(R"(\d\d?[/-]\d\d?[/-](\d\d){1,2}( .*)?)"), with_time(R"(.* \d\d?:\d\d.*)");
  static const std::regex amount(
      R"(-?(\$|\xe2\x82\xac|\xc2\xa3|\xc2\xa5) ?-?[\d.,]+|-?\d[\d.,]*[.,]\d+ ?[^\d.,]{1,4})");
  require(!all_match(slashed_date) || !(is_varied || all_match(with_time)),
          "holds dates such as {}, in which the day and the month cannot be told apart; write them as 2024-01-31",
          shown(*distinct.begin()));
  require(!is_varied || !all_match(amount), "holds amounts with a unit, such as {}; write bare numbers",
          shown(*distinct.begin()));
  return Role::ids;
}

}  // namespace paddle_dp::models
