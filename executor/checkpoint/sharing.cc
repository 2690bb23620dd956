#include "executor/checkpoint/sharing.h"

#include <paddle_dp/collectives.h>

#include "collectives/core/call.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

std::vector<int64_t> number_of_each_rank(const Communicator& world, int64_t own) {
  return all_gather_values(world, {.kind = CallKind::all_gather}, own);
}

std::string text_of_rank(const Communicator& world, std::string text, int root) {
  text.resize(number_of_each_rank(world, std::ssize(text))[root]);
  broadcast(world, Tensor::wrap(text.data(), {std::ssize(text)}, uint8), root);
  return text;
}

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

void all_or_none(const Communicator& world, const std::function<void()>& action) {
  std::string message;
  try {
    action();
  } catch (const std::exception& error) {
    message = error.what();
    if (world.rank() > 0) message += fmt::format(" (on rank {})", world.rank());
  }
  const std::vector<int64_t> failures = number_of_each_rank(world, message.empty() ? 0 : 1);
  const auto first = static_cast<int>(std::ranges::find(failures, 1) - failures.begin());
  if (first == world.size()) return;
  message = text_of_rank(world, message, first);
  try {
    barrier(world);  // No rank gives up before all have the message.
  } catch (const CommunicationError&) {
    log_verbose(1, "a peer has already given up over: {}", message);
  }
  throw FileError(message);
}

NewestCheckpoint share_newest(const Communicator& world, CheckpointPaths candidates,
                              const std::optional<EncryptionKey>& key) {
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
        checkpoint = read_checkpoint(path, key);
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

}  // namespace paddle_dp
