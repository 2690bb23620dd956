#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <ctime>
#include <limits>

#include <paddle_dp/programs/ctr/values.h>
#include <paddle_dp/programs/datasets/lines.h>

namespace paddle_dp::models {
namespace {

template <class Number>
std::optional<Number> parse_all(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

// Whether this is a whole number with `mark` between its thousands, as 1,234 and -12,345,678 are.
bool is_grouped_by(char mark, std::string_view number) {
  number.remove_prefix(number.starts_with('-') || number.starts_with('+'));
  if (number.size() < 5 || number.size() % 4 == 0 || number.starts_with('0')) return false;
  for (size_t i = 0; i < number.size(); ++i) {
    const bool fits = (number.size() - i) % 4 == 0 ? number[i] == mark : number[i] >= '0' && number[i] <= '9';
    if (!fits) return false;
  }
  return true;
}

std::optional<double> parse_unusual_number(std::string_view text, DecimalMark mark) {
  std::string plain = folded(text.substr(text.starts_with('+')));
  for (const std::string_view missing : {"?", "na", "n/a", "null"}) {
    if (plain == missing) return NAN;
  }
  if (mark == DecimalMark::point || mark == DecimalMark::comma) {
    const auto [decimal, thousands] = mark == DecimalMark::point ? std::pair('.', ',') : std::pair(',', '.');
    const std::string_view up_to_fraction = std::string_view(plain).substr(0, plain.find(decimal));
    if (const size_t last = plain.rfind(thousands); last != std::string::npos) {
      if (last > up_to_fraction.size() || !is_grouped_by(thousands, up_to_fraction)) return std::nullopt;
      std::erase(plain, thousands);
    }
  } else if (is_grouped_by(',', plain) || (mark == DecimalMark::unknown && is_grouped_by('.', plain))) {
    return std::nullopt;
  }
  std::ranges::replace(plain, ',', '.');
  return parse_all<double>(plain);
}

}  // namespace

std::optional<uint64_t> parse_whole(std::string_view text) { return parse_all<uint64_t>(text); }

std::optional<double> parse_number(std::string_view text, DecimalMark mark) {
  if (text.empty()) return NAN;
  const bool is_plain =
      mark == DecimalMark::likely_point || mark == DecimalMark::point || text.find('.') == std::string::npos;
  std::optional<double> number = is_plain ? parse_all<double>(text) : std::nullopt;
  if (!number) number = parse_unusual_number(text, mark);
  if (!number || std::abs(*number) > std::numeric_limits<float>::max()) return std::nullopt;
  return number;
}

std::optional<double> parse_date(std::string_view text) {
  constexpr size_t shortest = 8, longest = 40;
  // Most cells are numbers, and those have none of these.
  if (text.size() < shortest || text.size() > longest ||
      (text.find_first_of("-/ ", 1) == std::string::npos && std::ranges::count(text, '.') != 2))
    return std::nullopt;
  const std::string terminated(text);
  std::tm time{};
  const char* rest = nullptr;
  for (const char* format : {"%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"}) {
    rest = strptime(terminated.c_str(), format, &(time = {}));
    if (rest != nullptr && time.tm_year >= 0) break;  // A year before 1900 is a day, or has two digits.
    rest = nullptr;
  }
  if (rest != nullptr && *rest != '\0') {
    rest = std::strchr(" Tt", *rest) != nullptr ? strptime(rest + 1, "%H:%M", &time) : nullptr;
    if (rest != nullptr && *rest == ':') rest = strptime(rest + 1, "%S", &time);
    // What follows is a fraction or a zone, unless the clock has twelve hours.
    if (rest != nullptr && folded(rest).starts_with("pm")) time.tm_hour = time.tm_hour % 12 + 12;
    if (rest != nullptr && folded(rest).starts_with("am")) time.tm_hour %= 12;
  }
  return rest != nullptr ? std::optional(static_cast<double>(timegm(&time))) : std::nullopt;
}

std::optional<double> parse_time(std::string_view text, DecimalMark mark) {
  if (const std::optional<double> date = parse_date(text)) return date;
  std::optional<double> time = parse_number(text, mark);
  constexpr double earliest = 1e8, latest_in_seconds = 1e11;
  if (time == 0) return NAN;
  if (time && std::abs(*time) < earliest) return std::nullopt;  // Such as a spreadsheet's count of days.
  while (time && std::abs(*time) > latest_in_seconds) *time /= 1000;
  return time;
}

bool shows_decimal_mark(std::string_view text, char mark) {
  return text.find(mark) != std::string::npos && parse_number(text, DecimalMark::unknown);
}

}  // namespace paddle_dp::models
