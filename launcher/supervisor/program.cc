#include "launcher/supervisor/program.h"

#include <unistd.h>

#include <filesystem>

#include <fmt/core.h>

#include "launcher/plan/words.h"

namespace paddle_dp::launcher {

std::string find_program(const std::string& name, const Environment& environment) {
  namespace fs = std::filesystem;
  const bool bare = name.find('/') == std::string::npos;
  Words folders = bare ? split_list(variable(environment, "PATH"), ":") : Words{};
  folders.emplace_back(".");
  if (bare) folders.push_back(fs::path(launcher_path()).parent_path());
  std::string unfit;
  for (const std::string& folder : folders) {
    const fs::path path = fs::path(folder) / name;
    std::error_code error;
    if (fs::is_regular_file(path, error) && access(path.c_str(), X_OK) == 0) return bare ? path.string() : name;
    if (unfit.empty() && fs::exists(path, error)) unfit = bare ? path.string() : name;
  }
  if (!unfit.empty()) throw ProgramError(126, fmt::format("{}: is not an executable file", unfit));
  throw ProgramError(
      127, fmt::format("{}: no such program{}", name, bare ? " on PATH, in this folder or beside paddle-launch" : ""));
}

void require_script(const std::string& path) {
  if (access(path.c_str(), R_OK) == 0) return;
  if (errno == EACCES) throw ProgramError(126, fmt::format("{}: may not be read", path));
  throw ProgramError(127, fmt::format("{}: no such program", path));
}

std::string launcher_path() { return std::filesystem::read_symlink("/proc/self/exe"); }

}  // namespace paddle_dp::launcher
