#include <fstream>

#include <paddle_dp/programs/outputs.h>

#include "executor/table/export_file.h"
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

bool has_contents(const fs::path& path) { return is_regular_file(path) && !is_empty(path); }

bool is_weights_file(const fs::path& path) {
  std::string start(sizeof(uint64_t) + 1, '\0');  // The length of a safetensors header, and its first character.
  if (has_contents(path)) std::ifstream(path).read(start.data(), std::ssize(start));
  return start.starts_with(Cipher::magic) || start.ends_with(std::string_view("\0{", 2));
}

bool is_delta_file(const fs::path& path, const std::optional<EncryptionKey>& key) try {
  return is_weights_file(path) && ExportFile(path, key).is_delta();
} catch (const FileError&) {
  return false;
}

}  // namespace

void require_same_kind_as_before(const std::string& flag, const fs::path& path,
                                 const std::optional<EncryptionKey>& key) {
  const auto require_kind = [&](bool fits, const char* kind) {
    require(fits || !has_contents(path), "{} would replace {}, which is {}; name another file, or delete that one",
            flag, path.native(), kind);
  };
  if (flag == "--save") return require_kind(!is_delta_file(path, key), "a delta");
  if (flag == "--save-delta") return require_kind(is_delta_file(path, key), "not a delta");
  require_kind(!is_weights_file(path), "a file of weights");
}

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
      require(!fs::equivalent(output.path, file == "-" ? "/dev/stdin" : file, missing),
              "{} would replace {}, which is read as {}; name another file", output.flag, file.native(), flag);
    }
  }
}

void require_replaceable_by_model(const fs::path& weights) {
  require(!has_contents(weights) || is_weights_file(weights),
          "--save would replace {}, which is not a file of weights; name another file, or delete that one",
          weights.string());
}

}  // namespace paddle_dp::models
