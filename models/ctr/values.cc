#include "models/ctr/values.h"

#include <charconv>
#include <cmath>
#include <limits>

#include "models/ctr/text.h"

namespace paddle_dp::models {
namespace {

template <class Number>
std::optional<Number> parse_all(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<double> parse_unusual_number(std::string_view text) {
  std::string plain = folded(text.substr(text.starts_with('+')));
  for (const std::string_view missing : {"?", "na", "n/a", "null"}) {
    if (plain == missing) return NAN;
  }
  if (const size_t comma = plain.find(','); comma != std::string::npos) {
    if (could_separate_thousands(plain, comma)) return std::nullopt;
    plain[comma] = '.';
  }
  return parse_all<double>(plain);
}

}  // namespace

std::optional<uint64_t> parse_whole(std::string_view text) { return parse_all<uint64_t>(text); }

std::optional<float> parse_number(std::string_view text) {
  if (text.empty()) return NAN;
  std::optional<double> number = parse_all<double>(text);
  if (!number) number = parse_unusual_number(text);
  if (!number || std::abs(*number) > std::numeric_limits<float>::max()) return std::nullopt;
  return static_cast<float>(*number);
}

bool could_separate_thousands(std::string_view number, size_t mark) {
  return number.size() - mark == 4 && !number.starts_with('0') && !number.starts_with("-0");
}

std::string label_word(std::string_view text) { return folded(text.substr(0, text.size() - text.ends_with('.'))); }

std::optional<bool> parse_truth(std::string_view text) {
  if (text == "0" || text == "1") return text == "1";
  const std::string word = label_word(text);
  const std::optional<float> number = parse_number(word);
  if (number == 1 || word == "true" || word == "yes") return true;
  if (number == 0 || number == -1 || word == "false" || word == "no") return false;
  return std::nullopt;
}

}  // namespace paddle_dp::models
