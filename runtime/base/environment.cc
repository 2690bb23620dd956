#include "runtime/base/environment.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "runtime/base/check.h"

namespace paddle_dp {

Environment current_environment() {
  Environment environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

std::string variable(const Environment& environment, std::string_view name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : found->second;
}

std::optional<int> count_variable(const Environment& environment, std::string_view name) {
  const std::string text = variable(environment, name);
  if (text.empty()) return std::nullopt;
  return parse_count(text, name);
}

int parse_count(std::string_view text, std::string_view what) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc{} && end == text.data() + text.size() && count >= 0,
          "{} is '{}', but must be a whole number of 0 or more", what, text);
  return count;
}

std::vector<std::string> split_list(std::string_view text, std::string_view separators) {
  constexpr std::string_view blanks = " \t\r\n";
  std::vector<std::string> items;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of(separators, start), text.size());
    const std::string_view item = text.substr(start, end - start);
    if (const size_t first = item.find_first_not_of(blanks); first != std::string_view::npos) {
      items.emplace_back(item.substr(first, item.find_last_not_of(blanks) + 1 - first));
    }
    start = end + 1;
  }
  return items;
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> assignments(const Environment& environment) {
  std::vector<std::string> lines;
  lines.reserve(environment.size());
  for (const auto& [name, value] : environment) lines.push_back(fmt::format("{}={}", name, value));
  return lines;
}

}  // namespace paddle_dp
