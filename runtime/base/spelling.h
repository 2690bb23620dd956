#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paddle_dp {

/// " (did you mean NAME?)" with the one of `names` that `typed` is most likely a slip for, or "" if none is near.
/// A `prefix` that they all share is left out of them, as it says nothing, and is put back in the result.
std::string did_you_mean(std::string_view typed, const std::vector<std::string>& names, std::string_view prefix = "");

}  // namespace paddle_dp
