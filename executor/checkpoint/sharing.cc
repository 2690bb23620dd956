#include "executor/checkpoint/sharing.h"

#include <paddle_dp/collectives.h>

#include "executor/parallel/agreement.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

stored::Announcement announce(const Checkpoint& checkpoint) {
  stored::Announcement announcement;
  *announcement.mutable_manifest() = checkpoint.manifest;
  announcement.set_path(checkpoint.path);
  for (const auto& [file, tensors] : checkpoint.files) {
    for (const auto& [name, tensor] : tensors) {
      stored::Announcement::Tensor& entry = *announcement.add_tensors();
      entry.set_file(file);
      entry.set_name(name);
      entry.set_dtype(static_cast<int>(tensor.dtype()));
      entry.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
    }
  }
  return announcement;
}

void broadcast_checkpoint(const Communicator& world, Checkpoint& checkpoint, int root) {
  stored::Announcement announcement;
  const std::string text = text_of_rank(world, announce(checkpoint).SerializeAsString(), root);
  require<Error>(announcement.ParseFromString(text), "rank {} announced a checkpoint that cannot be read", root);
  checkpoint.manifest = announcement.manifest();
  checkpoint.path = announcement.path();
  for (const stored::Announcement::Tensor& entry : announcement.tensors()) {
    Tensor& tensor = checkpoint.files[entry.file()][entry.name()];
    const std::vector<int64_t> shape(entry.shape().begin(), entry.shape().end());
    if (!tensor) tensor = Tensor::empty(Shape(shape), static_cast<DType>(entry.dtype()));
    broadcast(world, tensor, root);
  }
}

}  // namespace

NewestCheckpoint share_newest(const Communicator& world, CheckpointPaths candidates, const CheckpointReader& read) {
  NewestCheckpoint newest;
  std::string damages;
  while (true) {
    const std::vector<int64_t> steps = number_of_each_rank(world, candidates.empty() ? -1 : candidates.rbegin()->first);
    const auto root = static_cast<int>(std::ranges::max_element(steps) - steps.begin());
    if (steps[root] < 0) break;
    Checkpoint checkpoint;
    std::string damage;
    all_or_none(world, [&] {
      if (world.rank() != root) return;
      const std::filesystem::path path = candidates.extract(steps[root]).mapped();
      try {
        checkpoint = read(path);
      } catch (const DamagedCheckpoint& error) {
        damage = error.what();
        log_warning("passing over a damaged checkpoint: {}", damage);
        newest.damaged.push_back(path);
      }
    });
    damage = text_of_rank(world, damage, root);
    if (damage.empty()) {
      broadcast_checkpoint(world, checkpoint, root);
      newest.checkpoint = std::move(checkpoint);
      return newest;
    }
    damages += "\n  " + damage;
  }
  all_or_none(world, [&] {
    require(damages.empty(), "every checkpoint is damaged; to start again from nothing, move them away:{}", damages);
  });
  return newest;
}

std::optional<Checkpoint> share_newest_at(const Communicator& world, const std::filesystem::path& path,
                                          const CheckpointReader& read) {
  CheckpointPaths own;
  all_or_none(world, [&] {
    if (world.local_rank() != 0 || !is_directory(path)) return;
    own = exists(path / Checkpoint::manifest_file) ? CheckpointPaths{{0, path}} : list_checkpoints(path);
  });
  return share_newest(world, own, read).checkpoint;
}

std::optional<Safetensors> load_checkpoint_weights(const Communicator& world, const std::filesystem::path& path,
                                                   const std::optional<EncryptionKey>& key) {
  std::optional<Checkpoint> checkpoint = share_newest_at(
      world, path, [&](const std::filesystem::path& folder) { return read_checkpoint_model(folder, key); });
  if (!checkpoint) return std::nullopt;
  const auto& metadata = checkpoint->manifest.metadata();
  return Safetensors{std::move(checkpoint->files.at(Checkpoint::model_file)), {metadata.begin(), metadata.end()}};
}

}  // namespace paddle_dp
