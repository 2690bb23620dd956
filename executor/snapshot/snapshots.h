#pragma once

#include <paddle_dp/collectives.h>

#include "executor/checkpoint/signals.h"
#include "executor/snapshot/logbook.h"
#include "executor/snapshot/shelf.h"

namespace paddle_dp {

/// Keeps a replica's state in the launchers' memory, so that the next generation of ranks can go on from it.
///
/// A snapshot is taken as a step opens, travels to the buddies during that step, and has arrived before its closing
/// vote. So whenever a step is committed, the state before it is whole without any one host.
class Snapshots {
 public:
  /// Collective. Null unless the launcher offers its memory, and the replica spans the job and has asked for it.
  static std::unique_ptr<Snapshots> open(Replica& replica);

  /// Without an area, which is number -1, it hands over through checkpoints.
  Snapshots(Replica& replica, const RestartMemory& memory, int area_number);
  ~Snapshots();

  /// Collective: restores the newest whole snapshot, if there is one.
  bool resume();
  /// Collective, once the replica has been restored from wherever it could be. Throws if that has lost its state.
  void begin();

  /// Collective, as a step opens. The program has run from its start again, and may have loaded its initial weights.
  void undo_edits_since_resuming();

  /// In an elastic job, SIGTERM makes this host leave, and the job goes on.
  bool takes_sigterm() const { return signals_.has_value(); }
  bool is_leaving();
  /// Whether this rank wants all to call `hand_over` now.
  bool wants_change();
  /// Collective, between steps: puts the state where the next generation finds it, and waits to be killed.
  [[noreturn]] void hand_over();

  /// Collective, between steps: starts a snapshot if one is due, or else if `is_wanted`. A step is taken only once.
  void take(bool is_wanted);
  /// Waits until this rank has its guests' images.
  void finish_receiving();
  /// Collective: makes the next generation go back to the checkpoint, or to the start.
  void discard();

  /// Empty if the area belongs to a later run.
  std::optional<Logbook> logbook;

 private:
  Shelf& shelf() { return shelves_[bank_]; }
  bool is_between_steps() const;
  void take_now();
  void begin_series(HostRing ring);
  void send(const Tensor& own, const std::vector<int64_t>& bytes_of_ranks);
  void confirm();
  bool has_room_for(int64_t bytes);
  void give_up(int short_rank);

  Replica& replica_;
  RestartNotices& notices_;
  /// A group of its own, since its calls overlap those of the step.
  const Communicator world_;
  const int area_number_;
  const int64_t run_;
  HostRing ring_;
  const Area area_;
  std::vector<Shelf> shelves_;
  std::optional<SignalWatch> signals_;
  bool is_keeping_ = true, has_logbook_ = true;
  std::string missing_;
  std::optional<StoredState> resumed_;  // Until the first step opens.

  int bank_ = 0;
  int64_t series_, number_ = 0;
  int64_t taken_step_ = -1;
  ImagePlanner planner_;
  std::vector<Work> receiving_;
  int64_t bytes_with_room_ = 0;
};

}  // namespace paddle_dp
