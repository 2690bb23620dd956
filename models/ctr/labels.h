#pragma once

#include <optional>
#include <string>
#include <string_view>

// What the labels of a click log mean.
namespace paddle_dp::models {

/// A label as it is compared: in lower case and without a closing full stop.
std::string label_word(std::string_view text);

/// True for 1, true and yes; false for 0, -1, false and no.
std::optional<bool> parse_truth(std::string_view text);

/// Whether the label word `negative` plainly says the opposite of `positive`, as `no_click` does of `click`, `n` of
/// `y`, and `<=50k` of `>50k`.
bool negates(std::string_view negative, std::string_view positive);

}  // namespace paddle_dp::models
