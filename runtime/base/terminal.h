#pragma once

#include <unistd.h>

#include <cstdlib>
#include <string_view>

namespace paddle_dp {

/// Clears from the cursor to the end of its line.
inline constexpr std::string_view erase_line = "\033[K";

/// Whether `descriptor` is a terminal that knows `erase_line`.
inline bool can_redraw_lines(int descriptor) {
  const char* kind = std::getenv("TERM");
  return isatty(descriptor) == 1 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace paddle_dp
