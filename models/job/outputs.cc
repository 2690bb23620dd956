#include "models/job/outputs.h"

#include <fstream>

#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/core/cipher.h"

namespace paddle_dp::models {
namespace {

namespace fs = std::filesystem;

bool are_one_file(const fs::path& first, const fs::path& second) {
  std::error_code missing;
  return fs::equivalent(first, second, missing) ||
         (first.filename() == second.filename() && fs::equivalent(first.parent_path(), second.parent_path(), missing));
}

bool lies_within(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

void Outputs::add_file(const std::string& flag, const fs::path& path) {
  if (path.empty()) return;
  check_writable(path);
  if (is_other(path)) return;  // A device or a pipe is written to, not replaced.
  const Output output{flag, resolved(path)};
  require(!exists(output.path.parent_path() / "manifest.pb"), "{} {} lies inside a checkpoint, and would damage it",
          flag, path.string());
  for (const Output& other : files_)
    require(!are_one_file(other.path, output.path), "{} and {} would both write {}", other.flag, flag, path.string());
  for (const Output& folder : folders_)
    require(!lies_within(folder.path, output.path), "{} needs {} as a folder, but {} names it as a file", folder.flag,
            path.string(), flag);
  files_.push_back(output);
}

void Outputs::add_folder(const std::string& flag, const fs::path& path) {
  if (!path.empty()) folders_.push_back({flag, resolved(path)});
}

void Outputs::spare(const std::string& flag, std::span<const fs::path> files, const std::string& unless_flag) const {
  for (const Output& output : files_) {
    if (output.flag == unless_flag || !exists(output.path)) continue;
    for (const fs::path& file : files) {
      std::error_code missing;
      require(!fs::equivalent(output.path, file, missing),
              "{} would replace {}, which is read as {}; name another file", output.flag, file.native(), flag);
    }
  }
}

void require_replaceable_by_model(const fs::path& weights, const fs::path& config) {
  require(config.empty() || !exists(config) || exists(weights),
          "--save would replace {}, which has no model.safetensors beside it; name another folder", config.string());
  if (!is_regular_file(weights) || is_empty(weights)) return;
  std::string start(sizeof(uint64_t) + 1, '\0');  // The length of a safetensors header, and its first character.
  std::ifstream(weights).read(start.data(), std::ssize(start));
  require(start.starts_with(Cipher::magic) || start.ends_with(std::string_view("\0{", 2)),
          "--save would replace {}, which is not a file of weights; name another file, or delete that one",
          weights.string());
}

}  // namespace paddle_dp::models
