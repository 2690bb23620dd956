#pragma once

#include "executor/step/vote.h"
#include "executor/sync/synchroniser.h"
#include "imperative/optim/gated_update.h"
#include "runtime/capture/recordings.h"

namespace paddle_dp {

/// The end of a step on a GPU, without a wait before the update. The cards sum the losses and the norms, a kernel
/// decides whether the step is applied, and the update's kernels obey it. The host reads the same sums meanwhile, and
/// draws the same conclusion. These kernels are recorded and replayed too.
class CardCommit {
 public:
  CardCommit(const Communicator& world, Synchroniser& synchroniser, std::vector<Optimizer> optimizers);

  /// Why the plan needs the host's decision first, or empty. It is the same on all ranks.
  std::string_view obstacle() const;
  /// Whether all the parameters that have been `used` have their optimizer state, which their first update makes.
  bool is_ready_for(const std::vector<bool>& used) const;

  /// Collective: queues the sums and the update, and sets the loss and the norms of `vote`, which has all else.
  /// Backward has multiplied each loss by `loss_scale / divisor`.
  void run(ClosingBallot ballot, double divisor, double loss_scale, ClosingVote& vote);
  /// After `run`, with the host's conclusion: counts the update.
  void finish(bool was_applied);

 private:
  struct Piece {
    GatedUpdate update;
    std::vector<size_t> places;
  };
  struct Stage {
    std::vector<Piece> pieces;
    Bucket* gathered;
  };

  capture::Recordings::Key key() const;
  void launch_all();
  void read_sums(ClosingVote& vote);

  Communicator world_;
  Synchroniser& synchroniser_;
  std::vector<Optimizer> optimizers_;
  capture::Recordings recordings_;
  Stream download_stream_;

  // Of the current step. Replays read them from here.
  ClosingBallot ballot_;
  Tensor constants_;
  std::vector<Stage> stages_;
  Tensor sums_;
  Event are_sums_ready_;
};

}  // namespace paddle_dp
