#pragma once

#include <paddle_dp/checkpoint.h>

#include "executor/checkpoint/manifest.pb.h"

namespace paddle_dp {

/// The whole state of a run between two steps.
struct Checkpoint {
  static constexpr uint32_t format_version = 1;
  static constexpr const char* model_file = "model.safetensors";
  static constexpr const char* optimizer_file = "optimizer.safetensors";
  static constexpr const char* extras_file = "extras.safetensors";
  static constexpr const char* manifest_file = "manifest.pb";

  stored::Manifest manifest;
  std::map<std::string, NamedTensors> files{{model_file, {}}, {optimizer_file, {}}, {extras_file, {}}};
  /// Where it was read from.
  std::string path;
};

/// A checkpoint that is not as it was written, so that an older one should be tried.
class DamagedCheckpoint : public FileError {
 public:
  using FileError::FileError;
};

/// The contents of a manifest file, and back. The latter throws as `read_checkpoint` does for the checkpoint `path`.
std::string seal_manifest(const stored::Manifest& manifest);
stored::Manifest open_manifest(const std::string& bytes, const std::string& path);

/// Writes and syncs the files, into a folder that exists.
void write_checkpoint(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                      const std::optional<EncryptionKey>& key);

/// Throws `DamagedCheckpoint`, or another `FileError` for a whole one that this build or key cannot read.
Checkpoint read_checkpoint(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key);

/// The same, but it leaves out the optimizer and the extras, and takes a plain checkpoint even with a key.
Checkpoint read_checkpoint_model(const std::filesystem::path& folder, const std::optional<EncryptionKey>& key);

}  // namespace paddle_dp
