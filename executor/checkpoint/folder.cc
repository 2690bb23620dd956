#include "executor/checkpoint/folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <charconv>
#include <random>
#include <thread>

#include <paddle_dp/collectives.h>

#include "executor/parallel/agreement.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/log.h"

namespace paddle_dp {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view step_prefix = "step-", claim_prefix = ".claim-", partial_suffix = ".partial";

std::string name_of_step(int64_t step) { return fmt::format("{}{:09}", step_prefix, step); }

std::optional<int64_t> step_named(std::string_view name) {
  int64_t step = 0;
  if (name.starts_with(step_prefix)) std::from_chars(name.begin() + step_prefix.size(), name.end(), step);
  return name == name_of_step(step) ? std::optional(step) : std::nullopt;
}

fs::path as_partial(fs::path path) { return path += partial_suffix; }

FileDescriptor lock_folder(const fs::path& folder) {
  constexpr mode_t readable_and_writable = 0666;
  FileDescriptor lock(open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, readable_and_writable));
  if (!lock) fail_with_errno<FileError>("{}: cannot be written", folder.string());
  // The ranks of a job that has just been killed take a moment to go.
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(3);
  while (flock(lock.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) {
      log_verbose(1, "{}: its file system has no locks, so a second job is noticed only when it saves",
                  folder.string());
      break;
    }
    require<FileError>(std::chrono::steady_clock::now() < deadline, "{}: another job is using this checkpoint folder",
                       folder.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return lock;
}

}  // namespace

CheckpointPaths list_checkpoints(const fs::path& folder) {
  CheckpointPaths paths;
  if (!exists(folder)) return paths;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (const std::optional<int64_t> step = step_named(path.filename().string())) paths[*step] = path;
  }
  return paths;
}

int64_t newest_up_to(const CheckpointPaths& checkpoints, int64_t step) {
  const auto later = checkpoints.upper_bound(step);
  return later == checkpoints.begin() ? -1 : std::prev(later)->first;
}

CheckpointFolder::CheckpointFolder(fs::path path)
    : path_(std::move(path)), lock_(lock_folder(path_)), known_(list_checkpoints(path_)) {}

// Making a folder is atomic on every shared file system, so the ranks race to make one of the same name.
std::optional<CheckpointFolder> CheckpointFolder::claim(const Communicator& world, const fs::path& path) {
  std::array<int64_t, 1> token{std::random_device()()};
  broadcast(world, Tensor::wrap<int64_t>(token));
  const fs::path mark = path / fmt::format("{}{:x}", claim_prefix, token[0]);
  std::optional<CheckpointFolder> folder;
  for (const bool is_own_turn : {world.rank() == 0, world.rank() != 0}) {
    all_or_none(world, [&] {
      if (!is_own_turn) return;
      std::error_code error;
      create_directories(path, error);
      const bool is_first = !error && create_directory(mark, error);
      require<FileError>(!error, "{}: cannot hold checkpoints: {}", path.string(), error.message());
      try {
        if (is_first) folder = CheckpointFolder(path);
      } catch (const FileError&) {
        remove(mark, error);
        throw;
      }
    });
  }
  all_or_none(world, [&] {
    if (!folder) return;
    for (const fs::path& entry : fs::directory_iterator(path)) {
      const bool was_cut_short = entry.extension() == partial_suffix && step_named(entry.stem().string());
      if (was_cut_short || entry.filename().string().starts_with(claim_prefix)) remove_all(entry);
    }
  });
  return folder;
}

void CheckpointFolder::add(const Checkpoint& checkpoint, const std::optional<EncryptionKey>& key, int64_t keep) {
  const fs::path target = path_ / name_of_step(checkpoint.manifest.steps());
  const fs::path draft = as_partial(target);
  const auto is_known = [&](const auto& entry) { return known_.contains(entry.first); };
  require<FileError>(std::ranges::all_of(list_checkpoints(path_), is_known) && !exists(draft),
                     "{}: was not saved: another job is using this checkpoint folder", target.string());
  try {
    create_directory(draft);
    write_checkpoint(draft, checkpoint, key);
    fs::rename(draft, target);
    sync_folder(path_);
  } catch (const std::exception& error) {
    std::error_code ignored;
    remove_all(draft, ignored);
    fail<FileError>("{}: was not saved: {}", target.string(), error.what());
  }
  known_[checkpoint.manifest.steps()] = target;
  CheckpointPaths older = list_checkpoints(path_);
  const int64_t healthy = newest_up_to(older, checkpoint.manifest.loss_history().healthy_steps());
  for (; keep > 0 && !older.empty(); --keep) older.erase(std::prev(older.end()));
  older.erase(healthy);
  for (const auto& [step, path] : older) {
    fs::rename(path, as_partial(path));
    remove_all(as_partial(path));
  }
}

void CheckpointFolder::set_aside(const fs::path& checkpoint, std::string_view suffix) {
  fs::path aside = checkpoint;
  while (exists(aside)) aside += suffix;
  fs::rename(checkpoint, aside);
}

}  // namespace paddle_dp
