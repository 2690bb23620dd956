#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// The values of a click log, from text that has been trimmed.
namespace paddle_dp::models {

/// 0 to 2^64 - 1.
std::optional<uint64_t> parse_whole(std::string_view text);

/// NaN for a missing value: nothing, `?`, `NA`, `N/A`, `NaN` or `null`. A decimal comma is read unless it could
/// separate thousands. No result for what is not a number or lies beyond float32.
std::optional<float> parse_number(std::string_view text);

/// Whether the point or comma at `mark` could be one between thousands.
bool could_separate_thousands(std::string_view number, size_t mark);

/// A label as it is compared: in lower case and without a closing full stop.
std::string label_word(std::string_view text);

/// True for 1, true and yes; false for 0, -1, false and no.
std::optional<bool> parse_truth(std::string_view text);

}  // namespace paddle_dp::models
