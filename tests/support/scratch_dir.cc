#include "tests/support/scratch_dir.h"

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "runtime/base/check.h"

namespace paddle_dp::test {

ScratchDir::ScratchDir() {
  std::string pattern = std::filesystem::temp_directory_path() / "paddle-dp-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) fail_with_errno("cannot create {}", pattern);
  path_ = pattern;
}

ScratchDir::~ScratchDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string ScratchDir::write(std::string_view name, std::string_view bytes) const {
  std::string file = *this / name;
  std::ofstream(file, std::ios::binary) << bytes;
  return file;
}

std::string read_file(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string built(std::string_view relative_path) { return std::filesystem::path(PADDLE_DP_BUILD_DIR) / relative_path; }

}  // namespace paddle_dp::test
