#pragma once

#include <deque>

#include <paddle_dp/module.h>

#include "executor/sync/bucket.h"

namespace paddle_dp {

/// Carries out the plan: the way from each rank's gradients to every rank's new weights. It has a `ParameterSync` for
/// each strategy in use, and makes them anew whenever the plan changes, as when a parameter is frozen.
class Synchroniser {
 public:
  /// Collective. Throws what `make_plan` and `require_memory_for` do, and otherwise shards what the plan says. It takes
  /// control of no gradient before `prepare`.
  Synchroniser(const Communicator& world, StepExchange& exchange, const nn::Module& model,
               std::vector<Optimizer> optimizers, const DataParallelOptions& options);
  ~Synchroniser();
  Synchroniser(const Synchroniser&) = delete;
  Synchroniser& operator=(const Synchroniser&) = delete;

  const Plan& plan() const { return plan_; }
  /// Counts how often the strategies have been made anew.
  int64_t plan_number() const { return plan_number_; }
  /// Whether this step's backward is to show the order of the gradients.
  bool is_learning_order() const { return is_learning_order_; }
  /// Those of the optimizers, in their order, and then the model's others.
  const std::deque<SyncedParameter>& parameters() const { return parameters_; }

  /// @name A step, in this order
  /// @{
  /// Collective if the plan or the order of the buckets has changed. Throws if a plain backward has left a gradient.
  void prepare(int64_t step);
  /// As in `ParameterSync`.
  void begin_step(std::span<const Batch> parts);

  /// While one exists, this thread's backward is part of the step. It leaves out the parameters that another
  /// `Synchroniser` trains. From the first one until `reduce`, nothing else may change a gradient.
  class Collecting {
   public:
    explicit Collecting(Synchroniser& synchroniser);
    ~Collecting();
    Collecting(const Collecting&) = delete;
    Collecting& operator=(const Collecting&) = delete;

   private:
    const Synchroniser* outer_;
  };

  /// Drops the gradients that the program has left, unless a `Collecting` has shown that there are none.
  void drop_stray_gradients();
  /// These five are as in `ParameterSync`.
  void expect_last_backward();
  void begin_backward(int group, bool is_last_of_group);
  void end_backward();
  void end_group();
  void reduce(bool whole);
  /// For each of `parameters`: whether this rank has had a gradient, its `ParameterSync::norm_terms`, and its
  /// `step.squared_norm` or 0.
  std::vector<bool> uses() const;
  std::vector<Tensor> norm_terms() const;
  std::vector<double> measured_squares() const;

  /// After `reduce(true)`: leaves the sums, times `scale`, on the parameters that any rank has `used`.
  void expose_sums(const std::vector<bool>& used, double scale);
  /// Takes them back, with whatever the program has done to them.
  void take_back_sums();

  /// What all ranks have agreed on.
  struct Totals {
    const std::vector<bool>& used;
    const std::vector<double>& squared_norms;
    /// Turns the sums into the true gradients, whose global norm is `norm`.
    double gradient_scale, norm;
  };
  /// Collective: runs the optimizers, and gives every rank the new weights.
  void update(const Totals& totals);
  /// The same in pieces, for a caller that runs the optimizers itself: the stages in order, and then `publish`.
  struct UpdateStage {
    /// For each optimizer: its gradients, and the places of their parameters in `parameters`.
    std::vector<std::vector<WeightGradient>> gradients;
    std::vector<std::vector<size_t>> places;
    /// The bucket whose all-gather is to be started after this stage, if any.
    Bucket* gathered = nullptr;
  };
  std::vector<UpdateStage> begin_update(const std::vector<bool>& used);
  void publish();
  /// Ends a step, whether or not it was summed. Only a parameter without an optimizer keeps a gradient, from `update`.
  void end_step() noexcept;
  /// @}

  /// @name Checkpoints
  /// @{
  /// The bucketed parameters in the order of their gradients, once a backward has shown it.
  const std::vector<std::string>& gradient_order() const { return gradient_order_; }
  void list_state(StateTensors& tensors) const;
  /// Collective: goes on at `step` with that order, and with the stored state of each parameter that has had updates.
  /// The optimizers must hold those counts, and no other state.
  void load_state(int64_t step, std::vector<std::string> order, const StoredTensors& stored);
  /// @}

 private:
  void list_parameters();
  // What the plan depends on that can change from step to step.
  std::vector<uint8_t> changeable_facts() const;
  void make_new_plan();
  void rebuild();
  bool admits_gradient() const;
  void require_no_gradients() const;
  void learn_order();

  Communicator world_;
  StepExchange& exchange_;
  nn::Module model_;
  std::vector<Optimizer> optimizers_;
  DataParallelOptions options_;
  std::deque<SyncedParameter> parameters_;
  std::vector<size_t> optimizer_sizes_;
  Plan plan_;
  int64_t plan_number_ = 0;
  std::vector<uint8_t> facts_of_plan_;  // Empty if the strategies must be made anew.
  std::vector<std::string> gradient_order_;
  bool is_learning_order_ = false;

  BucketQueue buckets_;
  const SyncContext context_{world_, plan_, buckets_, exchange_, [this] { return admits_gradient(); }};
  std::vector<std::unique_ptr<ParameterSync>> syncs_;
  std::vector<ParameterSync*> sync_of_;  // For each of `parameters_`.

  int64_t step_ = 0;
  bool is_collecting_ = false, has_updated_ = false;
};

}  // namespace paddle_dp
