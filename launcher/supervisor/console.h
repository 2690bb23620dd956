#pragma once

#include <string>
#include <string_view>

namespace paddle_dp::launcher {

/// Writes to the launcher's `STDOUT_FILENO` or `STDERR_FILENO`, at the reader's pace. A reader that is gone, or that
/// takes nothing while the job is being stopped, is given up.
void show(int number, std::string_view text);

/// Shows a message of the launcher's own.
void say(const std::string& message);

}  // namespace paddle_dp::launcher
