#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <paddle_dp/data.h>

#include "executor/state/state_tensors.h"
#include "executor/sync/plan.h"
#include "executor/sync/synced_parameter.h"

namespace paddle_dp {

class BucketQueue;
class StepExchange;

/// What all strategies of one plan work with. It outlives them.
struct SyncContext {
  Communicator world;
  const Plan& plan;
  BucketQueue& buckets;
  StepExchange& exchange;
  /// As in `GradientControl`: throws if a gradient must not change now.
  std::function<bool()> gate;
};

/// Keeps some parameters the same on all ranks, by one strategy. A step calls the functions in the order below. A rank
/// calls `end_group` once for each of its sample groups, and once if the run is not reproducible.
///
/// The defaults suit any strategy that sets each member's `slice` when it is made, and its `step.sum` in `reduce`.
class ParameterSync {
 public:
  using Members = std::vector<SyncedParameter*>;

  /// Collective. The members come in the order of their `position`.
  ParameterSync(const SyncContext& context, Members members) : context_(context), members_(std::move(members)) {}
  virtual ~ParameterSync() = default;
  ParameterSync(const ParameterSync&) = delete;
  ParameterSync& operator=(const ParameterSync&) = delete;

  /// Collective, before any forward, with this rank's parts of the batch.
  virtual void begin_step(std::span<const Batch> /*parts*/) {}
  /// Says that the next backward is this rank's last in the step. A rank may leave this call out.
  virtual void expect_last_backward() {}
  /// These enclose a backward whose gradients need only be added to the group's, so they may be taken as they come.
  virtual void begin_backward(int /*group*/, bool /*is_last_of_group*/) {}
  virtual void end_backward() {}
  /// Takes over the gradients that backward has left on the members.
  virtual void end_group() {}
  /// Collective, before any strategy reduces: helps the ranks that are still in `end_group`.
  virtual void await_peers() {}
  /// Collective: sums the gradients over the ranks. With `whole`, every rank gets all of every sum.
  virtual void reduce(bool whole) = 0;
  /// In its place, if the norms must not be added up from slices that depend on the ranks.
  virtual void reduce_for_exact_norms() { reduce(true); }
  /// Values whose squares, added over all ranks, give the squared norm of the member's summed gradient.
  virtual Tensor norm_terms(const SyncedParameter& member) const;
  /// What the optimizer is to update on this rank. It is called only if the step is applied and a rank has used the
  /// member.
  virtual WeightGradient begin_update(SyncedParameter& member, int64_t step);
  /// Collective, after the optimizers have run: gives every rank the new weights.
  virtual void publish() {}
  /// Forgets the step, whether or not it was summed.
  virtual void end_step() {}

  /// Collective: brings the members' optimizer state, however it was divided before, into this strategy's slices.
  virtual void adopt_state();
  /// Adds the members' optimizer state, under the names that docs/formats.md gives.
  virtual void list_state(StateTensors& tensors) const;
  /// Makes room for the stored state of the members that have had updates, and adds the receivers that fill it. Throws
  /// `InvalidArgument` if a tensor is missing. `adopt_state` must follow the reading.
  virtual void load_state(const StoredTensors& stored, Receivers& receivers);

 protected:
  const SyncContext& context() const { return context_; }
  const Communicator& world() const { return context_.world; }
  const Members& members() const { return members_; }

 private:
  const SyncContext& context_;
  Members members_;
};

/// A kind of `ParameterSync`, as a plan names it.
struct Strategy {
  template <class Sync>
  static constexpr Strategy of(std::string_view name) {
    return {name, [](const SyncContext& context, ParameterSync::Members members) -> std::unique_ptr<ParameterSync> {
              return std::make_unique<Sync>(context, std::move(members));
            }};
  }

  std::string_view name;
  std::unique_ptr<ParameterSync> (*make)(const SyncContext&, ParameterSync::Members);
};

}  // namespace paddle_dp
