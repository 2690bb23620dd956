#include <paddle_dp/programs/fingerprint.h>
#include <paddle_dp/programs/starting_point.h>

#include "executor/checkpoint/stored_weights.h"
#include "executor/state/agreement.h"
#include "executor/table/export_file.h"
#include "runtime/base/check.h"
#include "runtime/core/safetensors_folder.h"

namespace paddle_dp::models {
namespace {

namespace fs = std::filesystem;

std::string fingerprint_of_weights(const NamedTensors& tensors) {
  std::vector<std::string> of_each;
  for (const auto& [name, tensor] : tensors) of_each.push_back(fingerprint_of(tensor));
  return fingerprint_of_words(of_each);
}

StartingPoint from_stored(const std::optional<StoredWeights>& stored, const std::string& source) {
  StartingPoint start{.source = source};
  if (stored) {
    const auto is_matrix = [](const std::string&, const Shape& shape) { return shape.rank() >= 2; };
    start.weights = {stored->tensors.read_or_defer(is_matrix), stored->metadata};
  }
  start.lacks_metadata = start.weights && start.weights->metadata.empty();
  return start;
}

StartingPoint from_checkpoint(const Communicator& world, const std::string& path,
                              const std::optional<EncryptionKey>& key) {
  return from_stored(path.empty() ? std::nullopt : open_checkpoint_weights(world, path, key), path);
}

// A job may save both its weights and its checkpoints into one folder, and later train on without saving the weights.
void require_no_newer_checkpoint(const fs::path& path) {
  if (!is_directory(path)) return;
  for (const fs::path& entry : fs::directory_iterator(path)) {
    const fs::path manifest = entry / "manifest.pb";
    std::error_code missing;
    require(entry.has_extension() || !exists(manifest, missing) ||
                last_write_time(manifest) <= last_write_time(files_of_weights(path).at(0)),
            "--init {}: has both model.safetensors and the newer checkpoint {}; name one of the two", path.string(),
            entry.filename().string());
  }
}

StartingPoint from_init(const Communicator& world, const std::string& path, const std::optional<EncryptionKey>& key) {
  if (path.empty()) return {};
  bool is_file = false;
  all_or_none(world, [&] {
    is_file = fs::is_directory(path) ? !exists(fs::path(path) / "manifest.pb") && !files_of_weights(path).empty()
                                     : fs::exists(path);
    if (is_file) require_no_newer_checkpoint(path);
  });
  const bool is_file_somewhere = std::ranges::max(number_of_each_rank(world, is_file ? 1 : 0)) > 0;
  StartingPoint start = from_checkpoint(world, is_file_somewhere ? "" : path, key);
  start.source = path;
  all_or_none(world, [&] {
    if (!start.weights && fs::is_directory(path) && !exists(weights_file(path)))
      start.weights = defer_safetensors_folder(path, key);
    if (start.weights) return;
    require<FileError>(fs::exists(path) || fs::path(path).is_absolute() || path.ends_with(".safetensors"),
                       "{0}: cannot be opened: No such file or directory. If that is the name of a model at Hugging "
                       "Face, fetch it first: hf download {0} --local-dir FOLDER",
                       path);
    const ExportFile file(weights_file(path), key);
    require(!file.is_delta(), "{}: is a delta; give its base as --init, and the deltas since as --delta", path);
    start.weights = file.read_dense();
  });
  all_or_none(world, [&] { start.origin = fingerprint_of_weights(start.weights->tensors); });
  std::vector<std::string> metadata;
  for (const auto& [name, value] : start.weights->metadata) metadata.insert(metadata.end(), {name, value});
  require_same_on_all_ranks(world, {{"the fingerprint of --init", start.origin + fingerprint_of_words(metadata)}});
  return start;
}

// `--init m --save m` may be run again with more steps, though `m` has changed by then.
bool saves_over_init(const Flags& flags) {
  std::error_code missing;
  return !flags.save.empty() && (fs::equivalent(flags.init, flags.save, missing) ||
                                 fs::equivalent(weights_file(flags.init), weights_file(flags.save), missing));
}

}  // namespace

fs::path weights_file(const fs::path& path) { return is_directory(path) ? path / "model.safetensors" : path; }

StartingPoint StartingPoint::find(const Communicator& world, const Flags& flags,
                                  const std::optional<EncryptionKey>& key) {
  StartingPoint init = from_init(world, flags.init, key);
  StartingPoint stored = from_stored(open_snapshot_weights(world), "the launcher's memory");
  if (!stored.weights) stored = from_checkpoint(world, flags.checkpoint_dir, key);
  const bool resumes = stored.weights.has_value();
  if (!resumes && !flags.continue_from.empty()) {
    stored = from_checkpoint(world, flags.continue_from, key);
    require<FileError>(stored.weights.has_value(), "{}: has no checkpoint to continue from", flags.continue_from);
  }
  if (!stored.weights) return init;
  init.is_restored = stored.is_restored = true;
  init.resumes = stored.resumes = resumes;
  // Without metadata, a run is described as it was when it began.
  if (stored.lacks_metadata) return resumes || init.weights ? init : stored;

  const auto recorded = stored.weights->metadata.find(origin_key);
  stored.origin = resumes && recorded != stored.weights->metadata.end() ? recorded->second : init.origin;
  if (!init.weights) return stored;
  const bool has_begun_there = resumes && (init.origin == stored.origin || saves_over_init(flags));
  if (number_of_each_rank(world, has_begun_there ? 1 : 0)[0] != 0) return stored;
  all_or_none(world, [&] {
    require(init.origin == fingerprint_of_weights(stored.weights->tensors),
            "{}: has a checkpoint whose weights have not come from --init {}, and only one of them can be used; leave "
            "out --init to go on from the checkpoint, or {}",
            stored.source, flags.init, resumes ? "name a new --checkpoint-dir" : "leave out --continue-from");
  });
  return stored;
}

}  // namespace paddle_dp::models
