#include "executor/step/card_commit.h"

#include <paddle_dp/collectives.h>
#include <paddle_dp/trace.h>

#include "executor/sync/strategies.h"
#include "runtime/core/device_driver.h"
#include "runtime/kernels/update.h"

namespace paddle_dp {

CardCommit::CardCommit(const Communicator& world, Synchroniser& synchroniser, std::vector<Optimizer> optimizers)
    : world_(world),
      synchroniser_(synchroniser),
      optimizers_(std::move(optimizers)),
      recordings_(world.device()),
      download_stream_(world.device()) {}

std::string_view CardCommit::obstacle() const {
  if (!std::ranges::all_of(optimizers_, GatedUpdate::suits)) return "an optimizer's rule is written in ops";
  if (synchroniser_.plan().shards_parameters()) return "the parameters are sharded";
  const auto is_bucketed_or_frozen = [](const Placement& placement) {
    return placement.strategy == &replicated_strategy || placement.strategy == &sharded_update_strategy ||
           placement.strategy == &frozen_strategy;
  };
  return std::ranges::all_of(synchroniser_.plan().placements, is_bucketed_or_frozen)
             ? ""
             : "a parameter is sparse, under DGC, or in no optimizer";
}

bool CardCommit::is_ready_for(const std::vector<bool>& used) const {
  for (size_t i = 0; const SyncedParameter& parameter : synchroniser_.parameters()) {
    if (used[i++] && parameter.optimizer && !GatedUpdate::has_state(*parameter.optimizer, parameter.variable))
      return false;
  }
  return true;
}

void CardCommit::run(ClosingBallot ballot, double divisor, double loss_scale, ClosingVote& vote) {
  ballot_ = std::move(ballot);
  {
    const RecordEvent scope("update", EventType::update);
    std::vector<double> constants{divisor, loss_scale};
    for (const SyncedParameter& parameter : synchroniser_.parameters()) {
      const Clipping limits = parameter.optimizer ? parameter.optimizer->clipping() : Clipping{};
      constants.insert(constants.end(), {limits.global_norm, limits.norm});
    }
    constants_ = Tensor::from(constants);
    stages_.clear();
    for (Synchroniser::UpdateStage& planned : synchroniser_.begin_update(vote.used)) {
      Stage& stage = stages_.emplace_back(Stage{{}, planned.gathered});
      for (size_t i = 0; i < optimizers_.size(); ++i) {
        if (!planned.places[i].empty())
          stage.pieces.push_back({{optimizers_[i], std::move(planned.gradients[i])}, std::move(planned.places[i])});
      }
    }
    try {
      if (!recordings_.replay(key())) launch_all();
    } catch (...) {
      recordings_.abandon();
      throw;
    }
    recordings_.finish();
    synchroniser_.publish();
  }
  read_sums(vote);
}

capture::Recordings::Key CardCommit::key() const {
  capture::Recordings::Key key{synchroniser_.plan_number(), std::ssize(ballot_.losses)};
  for (const PartLoss& loss : ballot_.losses) {
    key.push_back(loss.group);
    for (const Tensor& number : {loss.sum, loss.count})
      key.insert(key.end(), {static_cast<int64_t>(number.dtype()), number.device().is_cpu() ? 1 : 0, number.rank()});
  }
  for (const Tensor& terms : ballot_.norm_terms) key.push_back(reinterpret_cast<intptr_t>(terms.address()));
  for (const Stage& stage : stages_) {
    for (const Piece& piece : stage.pieces) {
      key.insert(key.end(), piece.places.begin(), piece.places.end());
      piece.update.list_addresses(key);
    }
  }
  return key;
}

void CardCommit::launch_all() {
  const Device card = world_.device();
  std::vector<PartLoss> losses;
  for (size_t i = 0; i < ballot_.losses.size(); ++i) {
    losses.push_back({capture::varying([this, i] { return ballot_.losses[i].sum; }),
                      capture::varying([this, i] { return ballot_.losses[i].count; }), ballot_.losses[i].group});
  }
  ClosingBallot ballot = ballot_;
  ballot.losses = losses;
  const ClosingSheet sheet = ClosingSheet::measure(ballot, card);
  if (world_.size() > 1)
    capture::call_in_order({sheet.vector}, [this](std::span<const Tensor> sums) { all_reduce(world_, sums[0]); });

  const Tensor scales = Tensor::empty_like(sheet.squared_norms);
  const Tensor constants = capture::varying([this] { return constants_; }).to(card);
  launch(JudgeStep{sheet.loss_sums, sheet.loss_counts, sheet.squared_norms, constants, scales});
  // After the decision, because the host's wait clears the report of a bad index.
  capture::call_in_order({sheet.vector}, [this, card](std::span<const Tensor> sums) {
    sums_ = sums[0].clone();
    are_sums_ready_ = Stream::compute(card).record();
  });

  for (size_t stage = 0; stage < stages_.size(); ++stage) {
    for (size_t i = 0; const Piece& piece : stages_[stage].pieces) {
      std::vector<Tensor> own_scales;
      for (const size_t place : piece.places) own_scales.push_back(scales.slice(0, static_cast<int64_t>(place), 1));
      const auto settings = [this, stage, number = i++] { return stages_[stage].pieces[number].update.settings(); };
      piece.update.launch(capture::varying(settings).to(card), own_scales);
    }
    if (Bucket* bucket = stages_[stage].gathered)
      capture::call_in_order({}, [bucket](std::span<const Tensor>) { bucket->start_gathering_weights(); });
  }
}

// On a stream of its own, so that the host does not wait for the update either.
void CardCommit::read_sums(ClosingVote& vote) {
  const Tensor on_host = Tensor::empty(sums_.shape(), float64);
  download_stream_.wait(are_sums_ready_);
  driver_of(world_.device().kind)
      .copy(on_host.address(), sums_.address(), sums_.bytes(), CopyDirection::to_host, download_stream_);
  ClosingSheet(on_host, std::max(ballot_.groups, 1), std::ssize(vote.used)).read_measures(vote);
}

void CardCommit::finish(bool was_applied) {
  for (const Stage& stage : std::exchange(stages_, {})) {
    for (const Piece& piece : stage.pieces) piece.update.finish(was_applied);
  }
  ballot_ = {};
  if (!was_applied) return;
  for (const Optimizer& optimizer : optimizers_) optimizer.set_steps(optimizer.steps() + 1);
}

}  // namespace paddle_dp
