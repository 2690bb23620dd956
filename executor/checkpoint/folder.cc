#include "executor/checkpoint/folder.h"

#include <fcntl.h>
#include <sys/file.h>

#include <charconv>
#include <random>
#include <thread>

#include <paddle_dp/collectives.h>

#include "executor/state/agreement.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/log.h"
#include "runtime/base/restart_memory.h"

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

// It is renamed first, so that a writer who is still at work cannot publish what is left of it.
void discard(const fs::path& folder, const fs::path& as) {
  std::error_code is_gone;
  if (folder != as) remove_all(as);
  fs::rename(folder, as, is_gone);
  remove_all(as);
}

// A host that an elastic job has left behind may still hold the lock, and be in the middle of a save. So the lock says
// whose it is, and each generation has drafts of its own.
std::string name_of_job() {
  return is_in_elastic_job() ? fmt::format("{:016x}", RestartMemory::of_launcher()->notices().job) : "";
}

std::string name_of_generation() {
  return is_in_elastic_job() ? fmt::format("-{}", RestartMemory::of_launcher()->notices().generation.load()) : "";
}

FileDescriptor lock_folder(const fs::path& folder) {
  const fs::path path = folder / "lock";
  const std::string job = name_of_job();
  const std::string holder = job + name_of_generation();
  if (const std::string last = !job.empty() && exists(path) ? read_small_file(path) : "";
      !last.empty() && last.starts_with(job) && last != holder) {
    await_lease();
    remove(path);
  }
  constexpr mode_t readable_and_writable = 0666;
  FileDescriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, readable_and_writable));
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
  if (!job.empty() && (ftruncate(lock.get(), 0) != 0 || !write_all(lock.get(), holder) || fsync(lock.get()) != 0))
    fail_with_errno<FileError>("{}: cannot be written", folder.string());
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

CheckpointFolder::CheckpointFolder(const Communicator& world, fs::path path)
    : path_(std::move(path)), rank_(world.rank()) {
  std::array<int64_t, 1> token{std::random_device()()};
  broadcast(world, Tensor::wrap<int64_t>(token));
  const fs::path mark = path_ / fmt::format("{}{:x}", claim_prefix, token[0]);
  int keeper = -1;
  for (const bool is_own_turn : {rank_ == 0, rank_ != 0}) {
    all_or_none(world, [&] {
      if (is_own_turn) keeper = claim(mark);
    });
  }
  all_or_none(world, [&] {
    if (keeper >= 0) return;
    for (const fs::path& name : fs::directory_iterator(mark)) keeper = std::stoi(name.filename());
    require<FileError>(keeper >= 0, "{}: its file system does not show this rank what another has written",
                       path_.string());
  });
  for (const int64_t of_rank : number_of_each_rank(world, keeper)) keepers_.push_back(static_cast<int>(of_rank));
  all_or_none(world, [&] {
    if (!is_keeper()) return;
    await_lease();
    for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(path_), {})) {
      const std::string name = entry.filename();
      const std::string step = name.substr(0, name.find_first_of("-.", step_prefix.size()));
      if (name.starts_with(claim_prefix)) remove_all(entry);
      if (entry.extension() == partial_suffix && step_named(step)) discard(entry, as_partial(path_ / step));
    }
    for (const auto& entry : list_checkpoints(path_)) known_.insert(entry.first);
  });
}

// Making a folder is atomic on every shared file system, so the ranks race to make `mark`. The winner leaves its rank
// in it, and returns that. The others return -1.
int CheckpointFolder::claim(const fs::path& mark) {
  std::error_code error;
  create_directories(path_, error);
  const bool is_first = !error && create_directory(mark, error);
  require<FileError>(!error, "{}: cannot hold checkpoints: {}", path_.string(), error.message());
  if (!is_first) return -1;
  try {
    lock_ = lock_folder(path_);
  } catch (const FileError&) {
    remove(mark, error);
    throw;
  }
  create_directory(mark / std::to_string(rank_));
  return rank_;
}

fs::path CheckpointFolder::path_of_step(int64_t step) const { return path_ / name_of_step(step); }
fs::path CheckpointFolder::draft_of_step(int64_t step) const {
  return as_partial(path_of_step(step) += name_of_generation());
}

std::vector<int> CheckpointFolder::ranks_with(int keeper) const {
  std::vector<int> ranks{keeper};
  for (int rank = 0; rank < std::ssize(keepers_); ++rank) {
    if (keepers_[rank] == keeper && rank != keeper) ranks.push_back(rank);
  }
  return ranks;
}

bool CheckpointFolder::begin_draft(int64_t step) {
  await_lease();
  const CheckpointPaths present = list_checkpoints(path_);
  const auto is_known = [&](const auto& entry) { return known_.contains(entry.first); };
  require<FileError>(
      std::ranges::all_of(present, is_known) && (present.contains(step) || create_directory(draft_of_step(step))),
      "another job is using this checkpoint folder");
  known_.insert(step);
  return !present.contains(step);
}

void CheckpointFolder::publish_draft(int64_t step, int64_t keep, int64_t healthy_step) const {
  sync_folder(draft_of_step(step));
  await_lease();
  fs::rename(draft_of_step(step), path_of_step(step));
  sync_folder(path_);
  CheckpointPaths older = list_checkpoints(path_);
  const int64_t healthy = newest_up_to(older, healthy_step);
  for (; keep > 0 && !older.empty(); --keep) older.erase(std::prev(older.end()));
  older.erase(healthy);
  for (const auto& entry : older) {
    fs::rename(entry.second, as_partial(entry.second));
    remove_all(as_partial(entry.second));
  }
}

void CheckpointFolder::set_aside(const fs::path& checkpoint, std::string_view suffix) {
  fs::path aside = checkpoint;
  while (exists(aside)) aside += suffix;
  await_lease();
  fs::rename(checkpoint, aside);
}

}  // namespace paddle_dp
