#pragma once

#include <string>

#include <paddle_dp/error.h>

#include "runtime/base/environment.h"

namespace paddle_dp::launcher {

/// A program that cannot be run, with the status that a shell gives for that.
class ProgramError : public Error {
 public:
  ProgramError(int shell_status, const std::string& message) : Error(message), status(shell_status) {}
  int status;
};

/// The file to execute for `name`. A bare name is looked for on `PATH`, then in the current folder, then beside the
/// launcher. Throws `ProgramError`.
std::string find_program(const std::string& name, const Environment& environment);

/// Throws `ProgramError` unless an interpreter could read the script at `path`.
void require_script(const std::string& path);

/// The launcher's own file.
std::string launcher_path();

}  // namespace paddle_dp::launcher
