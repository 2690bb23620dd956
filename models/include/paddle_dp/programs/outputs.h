#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <paddle_dp/encryption.h>

namespace paddle_dp::models {

/// What a job will write. It keeps an output from replacing an input or another output, through whatever links and
/// spellings the paths name them. Every refusal is an `InvalidArgument` that names both flags.
class Outputs {
 public:
  /// Also throws if the file cannot be written, or lies inside a checkpoint. An empty path is no output.
  void add_file(const std::string& flag, const std::filesystem::path& path);
  /// A folder that the job will make, if it is not there yet.
  void add_folder(const std::string& flag, const std::filesystem::path& path);

  /// Throws if an output would replace one of the `files`. That of `unless_flag` may.
  void spare(const std::string& flag, std::span<const std::filesystem::path> files,
             const std::string& unless_flag = "") const;

 private:
  struct Output {
    std::string flag;
    std::filesystem::path path;  // With every link resolved.
  };
  std::vector<Output> files_, folders_;
};

/// Throws if the output of `flag` would replace a model or a delta by something else, or another file by a delta.
void require_same_kind_as_before(const std::string& flag, const std::filesystem::path& path,
                                 const std::optional<EncryptionKey>& key);

/// Throws if `weights` is another kind of file, which saving a model would destroy.
void require_replaceable_by_model(const std::filesystem::path& weights);

}  // namespace paddle_dp::models
