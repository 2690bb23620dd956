#pragma once

#include <paddle_dp/checkpoint.h>
#include <paddle_dp/programs/flags.h>

namespace paddle_dp::models {

/// The file that `--init` or `--save` means: a folder holds its weights under the name that Hugging Face uses.
std::filesystem::path weights_file(const std::filesystem::path& path);

/// The weights that a job starts from, which come with the metadata that gives them their meaning. The first
/// of these counts: the launcher's snapshot, the newest checkpoint of `--checkpoint-dir`, `--continue-from`, `--init`.
struct StartingPoint {
  /// Collective. Throws if `--init` is given, but is not what the checkpoint's weights have come from.
  static StartingPoint find(const Communicator& world, const Flags& flags, const std::optional<EncryptionKey>& key);

  /// The metadata key under which checkpoints keep `origin`.
  static constexpr const char* origin_key = "started_from";

  /// Empty for a new model. The rows of keyed tables are not among them. Matrices are read when they are used, and
  /// for those of a checkpoint that is collective.
  std::optional<Safetensors> weights;
  /// The path that they have come from, for messages.
  std::string source;
  /// Whether the executor will restore a checkpoint over them. The model must then stay exactly as it was.
  bool is_restored = false;
  /// Whether that checkpoint is this run's own.
  bool resumes = false;
  /// Whether they are from a checkpoint that has no metadata.
  bool lacks_metadata = false;
  /// The fingerprint of the run's first `--init`, or "none".
  std::string origin = "none";
};

}  // namespace paddle_dp::models
