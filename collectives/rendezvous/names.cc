#include "collectives/rendezvous/names.h"

#include <cctype>

#include "collectives/rendezvous/identity.h"
#include "runtime/base/check.h"

namespace paddle_dp::rendezvous {
namespace {

void expand_host_pattern(const std::string& pattern, std::vector<std::string>& hosts) {
  const size_t open = pattern.find('[');
  const bool is_ipv6_address = open == 0 && pattern.ends_with(']') && pattern.find(':') != std::string::npos;
  if (open == std::string::npos || is_ipv6_address) {
    require(hosts.size() < max_ranks, "the host list names more than {} hosts", max_ranks);
    hosts.push_back(is_ipv6_address ? pattern.substr(1, pattern.size() - 2) : pattern);
    return;
  }
  const size_t close = pattern.find(']', open);
  require(close != std::string::npos, "the host list '{}' lacks a ']'", pattern);
  for (const std::string& range : split_list(std::string_view(pattern).substr(open + 1, close - open - 1))) {
    const size_t dash = range.find('-');
    const std::string first = range.substr(0, dash);
    const std::string what = fmt::format("a number in the host list '{}'", pattern);
    const int64_t low = parse_count(first, what);
    const int64_t high = dash == std::string::npos ? low : parse_count(range.substr(dash + 1), what);
    require(low <= high, "the range {} in the host list '{}' runs backwards", range, pattern);
    for (int64_t number = low; number <= high; ++number) {
      expand_host_pattern(
          fmt::format("{}{:0{}}{}", pattern.substr(0, open), number, first.size(), pattern.substr(close + 1)), hosts);
    }
  }
}

}  // namespace

std::string name_ranks(std::span<const int> ranks) {
  constexpr int most_ranges = 12;
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  size_t first = 0;
  for (int ranges = 0; first < ranks.size() && ranges < most_ranges; ++ranges) {
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ", ", ranks[first]);
    if (last > first) text += fmt::format("-{}", ranks[last]);
    first = last + 1;
  }
  if (first < ranks.size()) text += fmt::format(" and {} more", ranks.size() - first);
  return text;
}

std::string next_host_name(std::string name) {
  size_t end = name.find_last_of("0123456789");
  if (end == std::string::npos) return "";
  for (++end; end > 0 && std::isdigit(static_cast<unsigned char>(name[end - 1])) != 0; --end) {
    if (name[end - 1]++ != '9') return name;
    name[end - 1] = '0';
  }
  return name.insert(end, "1");
}

std::vector<std::string> expand_host_list(std::string_view list) {
  std::vector<std::string> hosts;
  size_t start = 0;
  bool in_brackets = false;
  for (size_t end = 0; end <= list.size(); ++end) {
    if (end < list.size() && (in_brackets || list[end] != ',')) {
      if (list[end] == '[' || list[end] == ']') in_brackets = list[end] == '[';
      continue;
    }
    for (const std::string& pattern : split_list(list.substr(start, end - start), " ")) {
      expand_host_pattern(pattern, hosts);
    }
    start = end + 1;
  }
  return hosts;
}

}  // namespace paddle_dp::rendezvous
