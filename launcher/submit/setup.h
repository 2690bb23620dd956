#pragma once

#include <string>

#include "launcher/plan/words.h"

namespace paddle_dp::launcher {

/// Lines of bash that run the user's `--setup` lines, and stop at one that fails.
inline std::string setup_script(const Words& lines) {
  if (lines.empty()) return "";
  // The system's profile defines `module`, but also resets the PATH that the user submitted with.
  std::string script = "submitted_path=$PATH\n. /etc/profile\nPATH=$submitted_path:$PATH\nset -e\n";
  for (const std::string& line : lines) script += line + '\n';
  return script;
}

}  // namespace paddle_dp::launcher
