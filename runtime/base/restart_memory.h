#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <string_view>

#include "runtime/base/launcher_memory.h"

namespace paddle_dp {

/// What a launcher that may start its ranks again, and those ranks, tell each other. A *generation* is one start of all
/// the job's ranks.
struct RestartNotices {
  // The launcher sets these before the ranks start.

  /// Random. `job` is the same on all hosts of an elastic job, and 0 in any other.
  uint64_t launcher, job;
  int local_size, world_size;
  /// Whether the room for snapshots exists.
  bool has_room;
  /// Steps between snapshots; 0 for none.
  int64_t snapshot_every;
  /// Why the generation before this one has ended.
  std::array<char, 400> cause;
  std::atomic<int64_t> generation;

  // It sets these at any time.

  /// Until then, on the steady clock, the other hosts cannot have gone on without this one.
  std::atomic<std::chrono::steady_clock::time_point> lease_end;
  /// The ranks are to hand over before their next step. A rank that gets SIGTERM sets `is_leaving` too.
  std::atomic<bool> wants_change, wants_checkpoint, is_leaving;

  // The ranks set these.

  /// The program hands over when it is asked to, so it need not be stopped by a signal.
  std::atomic<bool> hands_over, has_checkpoint_folder;
  /// The ranks that have done so, and wait to be killed. They set the next two before.
  std::atomic<int> parked;
  std::atomic<bool> may_leave, has_saved;
  /// The newest snapshot that has been whole, and the number of its `DataParallel`. The launchers pass them on.
  std::atomic<int64_t> kept_run, kept_step;
  /// That snapshot is no longer whole, and there is no checkpoint.
  std::atomic<bool> state_is_lost;
  /// What the last change has cost. The stall is set last.
  std::atomic<int64_t> lost_steps;
  std::atomic<double> stall_seconds;

  bool is_elastic() const { return job != 0; }
};

/// The notices, followed by so much sparse room for snapshots that nothing in it ever has to move.
class RestartMemory {
 public:
  static constexpr int64_t room_offset = int64_t{1} << 30, room_bytes = int64_t{1} << 62;

  /// For a launcher with so many ranks.
  explicit RestartMemory(int local_size);
  /// A rank's: that which `PADDLE_DP_RESTART_MEMORY` names, or null.
  static const RestartMemory* of_launcher();

  const LauncherMemory& memory() const { return memory_; }
  RestartNotices& notices() const { return *notices_; }

  /// These two are for the launcher, while no rank runs.
  void begin_generation(int64_t generation, int world_size, int64_t snapshot_every, std::string_view cause) const;
  void forget_snapshots() const;

 private:
  explicit RestartMemory(LauncherMemory memory);

  LauncherMemory memory_;
  std::shared_ptr<RestartNotices> notices_;
};

/// Whether this process is a rank of an elastic job.
bool is_in_elastic_job();

/// Call it before replacing or deleting a file. In an elastic job, it waits until this host is known to be a member
/// still. A host that has been frozen or cut off may not be, and its launcher then kills the caller.
void await_lease();

}  // namespace paddle_dp
