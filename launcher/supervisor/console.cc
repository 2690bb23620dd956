#include "launcher/supervisor/console.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>

#include "launcher/supervisor/signals.h"
#include "runtime/base/terminal.h"

namespace paddle_dp::launcher {
namespace {

void write_patiently(int number, std::string_view text) {
  static std::array<bool, STDERR_FILENO + 1> given_up{};
  while (!text.empty() && !given_up.at(number)) {
    if (pollfd writable{number, POLLOUT}; poll(&writable, 1, 1000) == 0) {
      given_up.at(number) = stop_was_requested();
      continue;
    }
    // A pipe that is writable takes this much without blocking.
    const ssize_t written = write(number, text.data(), std::min<size_t>(text.size(), PIPE_BUF));
    given_up.at(number) = written < 0 && errno != EAGAIN && errno != EINTR;
    text.remove_prefix(std::max<ssize_t>(written, 0));
  }
}

}  // namespace

void show(int number, std::string_view text) {
  // Another rank's line would otherwise end in the rest of a line that is being redrawn.
  static bool is_on_a_drawn_line = false;
  if (text.empty()) return;
  if (is_on_a_drawn_line && can_redraw_lines(number)) write_patiently(number, erase_line);
  write_patiently(number, text);
  is_on_a_drawn_line = text.ends_with('\r');
}

void say(const std::string& message) { show(STDERR_FILENO, "paddle-launch: " + message + '\n'); }

}  // namespace paddle_dp::launcher
