#pragma once

#include <atomic>
#include <future>

#include <paddle_dp/checkpoint.h>

#include "executor/checkpoint/draft.h"
#include "executor/checkpoint/folder.h"
#include "executor/checkpoint/part_files.h"

namespace paddle_dp {

/// Writes this rank's part of each checkpoint. Training pauses only while the part is copied; a thread then writes it.
/// Keyed tables and sharded parameters may fill the memory, so they are not copied, but written during the pause.
///
/// If the ranks see several folders, each folder gets every part, so that any one of them is enough to resume from. The
/// other folders' parts arrive during the pause, and go straight into files.
class CheckpointWriter {
 public:
  /// `must_be_finite` is called on the writing thread.
  CheckpointWriter(const Communicator& world, CheckpointFolder& folder, const CheckpointOptions& options,
                   std::function<bool(std::string_view)> must_be_finite);
  /// Waits for this rank's write, and logs its failure.
  ~CheckpointWriter();
  CheckpointWriter(const CheckpointWriter&) = delete;
  CheckpointWriter& operator=(const CheckpointWriter&) = delete;

  /// Collective, after `finish`: starts to save `state` in each folder that lacks its step.
  void start(const TrainingState& state);
  /// Whether this rank knows already that `finish` will bring bad news.
  bool has_failed() const { return has_failed_; }
  /// Collective: waits for the save that has been started, if any. It throws `FileError` on all ranks if that has
  /// failed. If it was not made because a tensor is not finite, it returns that tensor's name.
  std::optional<std::string> finish();

 private:
  // What each rank tells the others as a save starts.
  struct Announcement {
    int64_t has_made_draft = 0;
    uint64_t digest_of_shapes = 0;
    std::array<int64_t, checkpoint_sections.size()> file_bytes{};  // 0 for a section of which it has nothing.
  };

  void explaining_failure(const std::function<void()>& action) const;
  std::string first_non_finite() const;
  void receive_other_parts(const std::vector<Announcement>& ranks);
  // Writes the files that have streamed tensors, or the others, and leaves them to be synced.
  void begin_own_files(bool streamed);
  void write_files();
  bool try_to_publish() const;

  Communicator world_;
  CheckpointFolder& folder_;
  const CheckpointOptions& options_;
  std::function<bool(std::string_view)> must_be_finite_;

  // Of the save in progress. The writing thread owns them while it runs.
  bool is_saving_ = false;
  stored::Manifest manifest_;
  PartFiles part_;              // Its memory serves every save.
  std::optional<Draft> draft_;  // Empty if this rank's folder has the step already.
  size_t files_ = 0;            // Of all ranks.
  std::map<std::string, StoredFileWriter> unsynced_files_;
  std::string non_finite_name_;
  bool has_published_ = false;
  std::atomic<bool> has_failed_ = false;
  std::future<void> write_;
};

}  // namespace paddle_dp
