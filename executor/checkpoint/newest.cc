#include "executor/checkpoint/newest.h"

#include <paddle_dp/checkpoint.h>

#include "executor/checkpoint/stored_weights.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

// `locate(finder, step, path)` says where the checkpoint is that the rank `finder` has found. Only that rank has
// `path`.
template <class Locate>
NewestCheckpoint try_newest_first(const Communicator& world, CheckpointPaths candidates, const Locate& locate,
                                  const CheckpointOpener& open) {
  NewestCheckpoint newest;
  std::string damages;
  while (!newest.state) {
    const std::vector<int64_t> steps = number_of_each_rank(world, candidates.empty() ? -1 : candidates.rbegin()->first);
    const auto finder = static_cast<int>(std::ranges::max_element(steps) - steps.begin());
    if (steps[finder] < 0) break;
    const std::filesystem::path path = world.rank() == finder ? candidates.extract(steps[finder]).mapped() : "";
    try {
      newest.state = open(locate(finder, steps[finder], path));
    } catch (const DamagedCheckpoint& error) {
      damages += fmt::format("\n  {}", error.what());
      if (world.rank() != finder) continue;
      log_warning("passing over a damaged checkpoint: {}", error.what());
      newest.damaged.push_back(path);
    }
  }
  all_or_none(world, [&] {
    require(newest.state || damages.empty(),
            "every checkpoint is damaged; to start again from nothing, move them away:{}", damages);
  });
  return newest;
}

}  // namespace

NewestCheckpoint find_newest(const Communicator& world, const CheckpointFolder& folder, const CheckpointOpener& open) {
  CheckpointPaths own;
  all_or_none(world, [&] { own = folder.list_if_keeper(); });
  const auto locate = [&](int keeper, int64_t step, const std::filesystem::path& /*path*/) {
    return CheckpointLocation{folder.ranks_with(keeper), folder.path_of_step(step)};
  };
  return try_newest_first(world, own, locate, open);
}

std::optional<StoredState> find_newest_at(const Communicator& world, const std::filesystem::path& path,
                                          const CheckpointOpener& open) {
  CheckpointPaths own;
  all_or_none(world, [&] {
    if (world.local_rank() != 0 || !is_directory(path)) return;
    own = exists(path / manifest_file) ? CheckpointPaths{{0, path}} : list_checkpoints(path);
  });
  const auto locate = [](int finder, int64_t /*step*/, const std::filesystem::path& found) {
    return CheckpointLocation{{finder}, found};
  };
  return try_newest_first(world, own, locate, open).state;
}

std::optional<StoredWeights> open_checkpoint_weights(const Communicator& world, const std::filesystem::path& path,
                                                     const std::optional<EncryptionKey>& key,
                                                     const std::string& companion) {
  const ReadOptions options{key, {companion.empty() ? "model" : "companions"}};
  const std::optional<StoredState> state = find_newest_at(
      world, path, [&](const CheckpointLocation& location) { return open_checkpoint(world, location, options); });
  if (!state) return std::nullopt;
  require<FileError>(companion.empty() || state->manifest.companions().contains(companion), "{}: has no companion '{}'",
                     state->path, companion);
  const auto& metadata = (companion.empty() ? state->manifest : state->manifest.companions().at(companion)).metadata();
  const std::string prefix = companion.empty() ? "model/" : fmt::format("companions/{}/model/", companion);
  return StoredWeights{state->tensors.below(prefix), {metadata.begin(), metadata.end()}};
}

std::optional<Safetensors> load_checkpoint_weights(const Communicator& world, const std::filesystem::path& path,
                                                   const std::optional<EncryptionKey>& key,
                                                   const std::string& companion) {
  const std::optional<StoredWeights> stored = open_checkpoint_weights(world, path, key, companion);
  return stored ? std::optional(Safetensors{stored->tensors.read_whole(), stored->metadata}) : std::nullopt;
}

}  // namespace paddle_dp
