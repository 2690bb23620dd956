#include "models/ctr/labels.h"

#include <algorithm>
#include <array>

#include <paddle_dp/programs/ctr/values.h>
#include <paddle_dp/programs/datasets/lines.h>

namespace paddle_dp::models {
namespace {

std::string without_any(std::string_view letters, std::string_view word) {
  std::string rest(word);
  std::erase_if(rest, [&](char letter) { return letters.find(letter) != std::string::npos; });
  return rest;
}

// As click, clicks and clicked are, or like and liked.
bool are_forms_of_one_word(std::string_view first, std::string_view second) {
  if (first.size() > second.size()) std::swap(first, second);
  if (first.empty() || !second.starts_with(first)) return false;
  const std::string_view ending = second.substr(first.size());
  return ending.empty() || ending == "s" || ending == "d" || ending == "ed";
}

}  // namespace

std::string label_word(std::string_view text) { return folded(text.substr(0, text.size() - text.ends_with('.'))); }

std::optional<bool> parse_truth(std::string_view text) {
  if (text == "0" || text == "1") return text == "1";
  const std::string word = label_word(text);
  const std::optional<double> number = parse_number(word);
  if (number == 1 || word == "true" || word == "yes") return true;
  if (number == 0 || number == -1 || word == "false" || word == "no") return false;
  return std::nullopt;
}

bool negates(std::string_view negative, std::string_view positive) {
  if (negative.starts_with('<') && positive.starts_with('>'))
    return without_any("<= ", negative) == without_any(">= ", positive);
  using Pair = std::pair<std::string_view, std::string_view>;
  constexpr auto opposites = std::to_array<Pair>({{"n", "y"}, {"f", "t"}, {"neg", "pos"}, {"negative", "positive"}});
  if (std::ranges::find(opposites, Pair{negative, positive}) != opposites.end()) return true;
  const std::string no = without_any(" _-'", negative), yes = without_any(" _-'", positive);
  constexpr auto prefixes = std::to_array<std::string_view>({"no", "not", "non", "un", "didnot", "didnt"});
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) {
    return no.starts_with(prefix) && are_forms_of_one_word(std::string_view(no).substr(prefix.size()), yes);
  });
}

}  // namespace paddle_dp::models
