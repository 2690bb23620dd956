#pragma once

#include <chrono>

#include <paddle_dp/trace.h>

#include "executor/parallel/replica.h"
#include "executor/step/batch_split.h"
#include "executor/step/term_gradients.h"
#include "executor/step/vote.h"
#include "imperative/autograd/part_context.h"

namespace paddle_dp {

/// One step on one rank. docs/architecture.md has a picture of it.
///
/// The opening vote sums the samples. Backward weighs each loss by the loss scale over that sum, so the ranks'
/// gradients only need adding. The closing vote sums the losses, their true count, the vetoes and the gradients'
/// squared norms. Every rank draws the same conclusion from it, and only then does anything lasting change.
class Transaction {
 public:
  /// Collective: the opening.
  Transaction(std::shared_ptr<Replica> replica, std::vector<Batch> parts);
  ~Transaction();
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;

  const Replica& replica() const { return *replica_; }
  /// On all ranks together.
  int64_t samples() const { return opening_.samples; }
  bool stop_was_requested() const { return opening_.stop_requests > 0; }
  bool is_committed() const { return is_committed_; }

  const std::vector<Batch>& parts() const { return parts_; }
  /// Gives random layers other masks than in `other`, a step of another model on the same samples.
  void follow(const Transaction& other) { context_.step = Generator(other.context_.step).fork(context_.step).bits(); }
  /// The index of the part that the program's loop gets first, or after part `done`, or the number of parts. With
  /// capture, these replay the parts before it.
  size_t first_part_to_run(Step::Site loop);
  size_t next_part_to_run(size_t done);
  const Batch& enter_part(size_t index);
  /// These are as in `Step`.
  void backward(const Loss& loss);
  void backward(const std::vector<LossTerm>& terms);
  void veto();
  void reduce_gradients();
  StepResult commit();
  /// Collective: vetoes and commits, for a program that has gone on without a commit.
  void skip();
  /// Makes the destructor `skip`, unless the step has been committed or an exception ends it.
  void skip_when_dropped() { skips_when_dropped_ = true; }

 private:
  // The samples, but never 0. Dividing by them keeps float16 gradients in range until the true count is known.
  double divisor() const { return static_cast<double>(std::max<int64_t>(samples(), 1)); }
  void connect_layers();
  size_t replay_parts_from(size_t index);
  void stop_recording(std::string_view reason = {}) noexcept;
  void begin_backward();
  void expect_last_backward() const;
  void run_backward(const Variable& sum, const Tensor& seed, bool keep_graph = false) const;
  // The same if it is the only one of its part.
  void run_whole_backward(const Variable& sum, const Tensor& seed) const;
  Tensor seed_for(DType dtype, double factor) const;
  void end_group(int group);
  void leave_part();
  void close(bool wants_whole_sums);
  ClosingBallot ballot() const;
  void vote();
  void vote_and_update_on_card(CardCommit& card);
  // Turns the summed gradients into the true ones.
  double gradient_scale() const;
  void update(StepResult& result);
  NonFiniteCause find_cause() const;
  void release() noexcept;

  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  RecordEvent step_scope_{"step", EventType::step};
  std::optional<RecordEvent> pass_scope_;  // Forward or backward.
  const int exceptions_at_start_ = std::uncaught_exceptions();
  std::shared_ptr<Replica> replica_;
  std::vector<Batch> parts_;
  BatchSplit split_;
  StepBuffers buffers_;
  OpeningVote opening_;
  PartContext context_;
  double loss_scale_ = 1;

  std::optional<Step::Site> captured_loop_;
  std::optional<size_t> entered_ahead_;  // The part that capture has entered, and left to the program.
  size_t part_index_ = 0, backward_calls_ = 0, backward_calls_before_part_ = 0;
  std::vector<PartLoss> losses_;  // Read at the closing, so that a card is waited for once.
  TermLedger terms_;
  TermGradients term_gradients_{replica_->synchroniser};
  TermTotals term_totals_;
  // After a step that was not finite, the next looks at this rank's own gradients before they are summed.
  const bool is_watched_ = replica_->non_finite_steps.count() > 0;
  bool has_bad_gradient_ = false;

  std::optional<ClosingVote> closing_;
  bool has_entered_part_ = false, skips_when_dropped_ = false;
  bool awaits_card_ = false;  // Whether the closing still lacks the losses and the norms.
  CardCommit* updating_card_ = nullptr;
  bool sums_are_exposed_ = false, vetoes_ = false, is_committed_ = false, is_released_ = false;
};

}  // namespace paddle_dp
