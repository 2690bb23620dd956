#include "runtime/base/spelling.h"

#include <algorithm>
#include <cctype>

#include <fmt/core.h>

namespace paddle_dp {
namespace {

// Case, dashes and underscores are the commonest slips, and tell no two names apart.
std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (letter != '-' && letter != '_') letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

// Insertions, deletions, changes, and swaps of two neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = cost[i][j] = std::max(i, j);
      if (i == 0 || j == 0) continue;
      least = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

// A name is near if at most a third of it is wrong, or if one of the two is a good part of the other.
bool is_near(std::string_view a, std::string_view b, size_t distance) {
  if (a.size() > b.size()) std::swap(a, b);
  return distance <= b.size() / 3 || (a.size() >= 3 && b.find(a) != std::string_view::npos);
}

}  // namespace

std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names, std::string_view prefix) {
  constexpr size_t longest_name = 100;
  const std::string letters = letters_of(typed.substr(0, longest_name));
  std::string hint;
  size_t least = SIZE_MAX;
  for (const std::string& name : names) {
    const std::string candidate = letters_of(name);
    const size_t distance = edit_distance(letters, candidate);
    if (distance >= least || !is_near(letters, candidate, distance)) continue;
    least = distance;
    hint = fmt::format(" (did you mean {}{}?)", prefix, name);
  }
  return hint;
}

}  // namespace paddle_dp
