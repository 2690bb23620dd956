#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace paddle_dp::test {

/// A new, empty folder that is removed with its contents on destruction.
class ScratchDir {
 public:
  ScratchDir();
  ~ScratchDir();
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ / name; }

  /// Creates the file `name` and returns its path.
  std::string write(std::string_view name, std::string_view bytes) const;

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// A path inside the build tree, such as "bin/paddle-launch".
std::string built(std::string_view relative_path);

}  // namespace paddle_dp::test
