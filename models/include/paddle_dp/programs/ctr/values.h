#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// The values of a click log, from text that has been trimmed.
namespace paddle_dp::models {

/// 0 to 2^64 - 1.
std::optional<uint64_t> parse_whole(std::string_view text);

/// What is known of the mark between a number's whole part and its fraction.
enum class DecimalMark {
  /// A point is one, and so is a comma that could not separate thousands.
  likely_point,
  /// A point or a comma is one only if it could not separate thousands.
  unknown,
  /// These were stated, and the other mark may then separate thousands.
  point,
  comma,
};

/// NaN for a missing value: nothing, `?`, `NA`, `N/A`, `NaN` or `null`. No result for what is not a number, could be
/// either of two numbers, or lies beyond the range of float32.
std::optional<double> parse_number(std::string_view text, DecimalMark mark = DecimalMark::likely_point);

/// Seconds since 1970, of a date such as 2024-01-31, 2024/01/31, 31.01.2024 or Jan 31, 2024, with or without a time
/// such as 10:30:00. It is taken as it is written, whatever zone follows it.
std::optional<double> parse_date(std::string_view text);

/// The same of a date, or of a Unix time in seconds or in their thousandths, millionths or billionths. NaN for a
/// missing value, which 0 is too.
std::optional<double> parse_time(std::string_view text, DecimalMark mark = DecimalMark::likely_point);

/// Whether `text` is a number with a fraction after `mark`, which could not be separating thousands.
bool shows_decimal_mark(std::string_view text, char mark);

}  // namespace paddle_dp::models
