#pragma once

#include <filesystem>
#include <map>
#include <set>

#include <paddle_dp/communicator.h>

#include "runtime/base/file_descriptor.h"

namespace paddle_dp {

/// Where checkpoints lie, by their steps.
using CheckpointPaths = std::map<int64_t, std::filesystem::path>;

/// The finished checkpoints in `folder`, which need not exist.
CheckpointPaths list_checkpoints(const std::filesystem::path& folder);

/// The step of the newest of `checkpoints` that is not after `step`, or -1.
int64_t newest_up_to(const CheckpointPaths& checkpoints, int64_t step);

/// One rank's folder of checkpoints. Of the ranks that see the same folder, one is its keeper, and locks it against
/// other jobs. A checkpoint gets its name when it is whole and loses it before it is deleted, so whatever a kill cuts
/// short is recognised, and is cleared away by the next job.
class CheckpointFolder {
 public:
  /// Collective: finds out which ranks see the same folder. Rank 0 is the keeper of its own.
  CheckpointFolder(const Communicator& world, std::filesystem::path path);

  std::filesystem::path path_of_step(int64_t step) const;
  /// Where that checkpoint is written, before it is whole.
  std::filesystem::path draft_of_step(int64_t step) const;

  int keeper() const { return keepers_[rank_]; }
  bool is_keeper() const { return keeper() == rank_; }
  /// The ranks whose folder has this keeper, starting with it.
  std::vector<int> ranks_with(int keeper) const;
  bool is_common_to_all() const { return ranks_with(keeper()).size() == keepers_.size(); }
  /// Empty on the other ranks.
  CheckpointPaths list_if_keeper() const { return is_keeper() ? list_checkpoints(path_) : CheckpointPaths{}; }

  /// On the keeper: makes the draft, unless the folder has that step already. Returns whether it has made it. Throws if
  /// another job has saved here meanwhile, which a file system without working locks lets happen.
  bool begin_draft(int64_t step);
  /// Gives the finished draft its name, and only then deletes all but the newest `keep`, and the newest up to
  /// `healthy_step`. Any one rank or thread may call it.
  void publish_draft(int64_t step, int64_t keep, int64_t healthy_step) const;
  /// Adds `suffix` to a checkpoint's name, so that it is neither read nor deleted.
  static void set_aside(const std::filesystem::path& checkpoint, std::string_view suffix);

 private:
  int claim(const std::filesystem::path& mark);

  std::filesystem::path path_;
  int rank_;
  std::vector<int> keepers_;  // Of each rank's folder.
  FileDescriptor lock_;
  std::set<int64_t> known_;  // The steps that were here at the start, and those that this job has begun.
};

}  // namespace paddle_dp
