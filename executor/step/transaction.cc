// The opening and the closing. transaction_parts.cc has what lies between.
#include "executor/step/transaction.h"

#include <cmath>
#include <numeric>

#include "executor/checkpoint/checkpointer.h"
#include "executor/parallel/run_settings.h"
#include "executor/snapshot/snapshots.h"
#include "executor/step/diagnosis.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/capture/capture.h"
#include "runtime/kernels/update_rules.h"

namespace paddle_dp {

Transaction::Transaction(std::shared_ptr<Replica> replica, std::vector<Batch> parts)
    : replica_(std::move(replica)),
      parts_(std::move(parts)),
      split_(replica_->world, replica_->groups(), parts_),
      buffers_(replica_->world, replica_->buffers_in_steps(), split_.is_reproducible()) {
  capture::refuse("it opens another step");
  require(replica_->open_step == nullptr, "DataParallel: the previous step is still open; commit it first");
  if (replica_->snapshots) replica_->snapshots->undo_edits_since_resuming();
  announce_step(replica_->steps_taken + 1);
  const bool wants_save = replica_->checkpoints && replica_->checkpoints->wants_save();
  OpeningVote own{.models = replica_->model_number,
                  .squared_models = replica_->model_number * replica_->model_number,
                  .stop_requests = replica_->stop_requested ? 1 : 0,
                  .save_requests = wants_save ? 1 : 0,
                  .change_requests = replica_->snapshots && replica_->snapshots->wants_change() ? 1 : 0,
                  .ranks_with_one_part = parts_.size() == 1 ? 1 : 0,
                  .ranks_that_edited_buffers = replica_->has_edited_merged_buffers() ? 1 : 0,
                  .ranks_short_of_memory = replica_->is_short_of_memory() ? 1 : 0};
  for (Batch& part : parts_) {
    require(part.ids || part.fields.empty(), "DataParallel: a batch needs its samples' ids, which also count them");
    own.samples += part.size();
    part = part.to(replica_->world.device());
  }
  opening_ = hold_opening_vote(replica_->openings, own);
  if (opening_.ranks_that_edited_buffers > 0) replica_->compare_merged_buffers();
  if (opening_.ranks_short_of_memory > 0 && samples() > 0) replica_->fail_short_of_memory();
  if (opening_.change_requests > 0 && opening_.stop_requests == 0) replica_->snapshots->hand_over();
  if (opening_.save_requests > 0) replica_->checkpoints->start_save();
  // A request to stop is no part of the state, so a restart must take the step that has led to it again.
  if (replica_->snapshots && opening_.stop_requests == 0) replica_->snapshots->take(opening_.save_requests > 0);

  loss_scale_ = replica_->scaler ? replica_->scaler->scale() : 1;
  replica_->synchroniser.prepare(replica_->steps_taken);
  replica_->synchroniser.begin_step(parts_);
  replica_->exchange.begin_step();
  if (!split_.is_reproducible()) buffers_.add_samples(own.samples);
  context_.step = replica_->steps_taken;
  connect_layers();
  // A program that has made the batch itself may run forward on it without going through the parts.
  if (parts_.size() == 1) context_.sample_ids = parts_[0].ids;
  PartContext::current() = &context_;
  StepExchange::current() = &replica_->exchange;
  replica_->open_step = this;
}

Transaction::~Transaction() {
  stop_recording();
  // The peers may be waiting in this step. Telling them also ends the sums that this rank has started.
  if (!is_committed_ && std::uncaught_exceptions() > exceptions_at_start_) {
    replica_->world.abort("an exception ended its step");
  } else if (!is_committed_ && skips_when_dropped_) {
    try {
      skip();
    } catch (const std::exception& error) {
      replica_->world.abort(error.what());
    }
  }
  release();
}

void Transaction::skip() {
  stop_recording();
  veto();
  replica_->synchroniser.drop_stray_gradients();
  commit();
}

void Transaction::release() noexcept {
  if (std::exchange(is_released_, true)) return;
  leave_part();
  replica_->synchroniser.end_step();
  replica_->open_step = nullptr;
  try {
    buffers_.roll_back();
  } catch (const DeviceError& error) {
    log_verbose(1, "a dropped step's buffers were not put back, as the next kernel will say: {}", error.what());
  }
}

void Transaction::veto() {
  require(!is_committed_, "veto: this step has been committed already");
  capture::refuse("it calls veto");
  vetoes_ = true;
  replica_->exchange.veto();
}

void Transaction::end_group(int group) {
  term_gradients_.give_back(group, term_totals_, divisor());
  if (is_watched_) has_bad_gradient_ |= has_non_finite_gradient(replica_->synchroniser.parameters());
  replica_->synchroniser.end_group();
}

// Collective: sums the gradients, and holds the closing vote.
void Transaction::close(bool wants_whole_sums) {
  stop_recording("the program leaves the loop over the parts early");
  leave_part();
  buffers_.require_all_merged();
  const bool can_decide_on_card = replica_->card_commit && replica_->card_commit->obstacle().empty();
  const StepExchange::Ending ending = replica_->exchange.finish({.wants_whole_sums = wants_whole_sums,
                                                                 .has_single_loss = !losses_.empty(),
                                                                 .has_loss_terms = !terms_.is_empty(),
                                                                 .decides_on_host = !can_decide_on_card});
  if (ending.has_loss_terms) term_totals_ = terms_.totals(replica_->exchange.world());
  split_.end_all_groups(std::bind_front(&Transaction::end_group, this));
  replica_->synchroniser.reduce(ending.wants_whole_sums);
  awaits_card_ = !ending.decides_on_host && !ending.vetoes && !ending.wants_whole_sums && !ending.has_loss_terms;
  if (replica_->snapshots) replica_->snapshots->finish_receiving();
  vote();
  if (!ending.wants_whole_sums) return;
  replica_->synchroniser.expose_sums(closing_->used, gradient_scale());
  sums_are_exposed_ = true;
}

ClosingBallot Transaction::ballot() const {
  return {.losses = losses_,
          .groups = replica_->groups(),
          .norm_terms = replica_->synchroniser.norm_terms(),
          .measured_squares = replica_->synchroniser.measured_squares(),
          .uses = replica_->synchroniser.uses(),
          .vetoes = vetoes_,
          .has_edited_model = replica_->has_edited_model(),
          .changes_other_buffers = buffers_.changes_other_buffers(),
          .rates_digest = digest_of_rates(replica_->optimizers)};
}

void Transaction::vote() {
  ClosingBallot own = ballot();
  if (awaits_card_) {
    own.losses = {};
    own.norm_terms.clear();
  }
  closing_ = hold_closing_vote(replica_->world, own, awaits_card_ ? cpu : replica_->world.device());
  if (!term_totals_.empty()) closing_->loss = weighted_total(term_totals_, samples());
}

void Transaction::vote_and_update_on_card(CardCommit& card) {
  awaits_card_ = false;
  if (!card.is_ready_for(closing_->used)) return vote();
  card.run(ballot(), divisor(), loss_scale_, *closing_);
  updating_card_ = &card;
}

// Each of several terms has been divided by its own count already.
double Transaction::gradient_scale() const {
  if (sums_are_exposed_) return 1;
  return rule::true_gradient_scale(divisor(), term_totals_.empty() ? closing_->loss.count : 0, loss_scale_);
}

void Transaction::reduce_gradients() {
  require(!closing_, "reduce_gradients: this step's gradients have been summed already");
  close(true);
}

StepResult Transaction::commit() {
  require(!is_committed_, "commit: this step has been committed already");
  if (!closing_) close(false);
  if (sums_are_exposed_) {  // Since the first vote, the program may have changed the gradients, or vetoed.
    replica_->synchroniser.take_back_sums();
    vote();
  }
  is_committed_ = true;
  if (closing_->rates_differ) require_same_on_all_ranks(replica_->world, settings_of(replica_->optimizers));
  replica_->compare_replicas(closing_->ranks_that_edited);
  if (awaits_card_ && replica_->card_commit) vote_and_update_on_card(*replica_->card_commit);

  StepResult result{
      .loss = closing_->loss, .samples = samples(), .loss_scale = loss_scale_, .vetoed_by = closing_->vetoed_by};
  for (const auto& [name, total] : term_totals_) result.terms[name] = total.mean;
  if (!result.vetoed_by && result.loss.count != 0) update(result);
  if (updating_card_ != nullptr) updating_card_->finish(result.applied);
  release();
  replica_->end_step(result.applied);
  step_scope_.end();
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (replica_->snapshots && replica_->snapshots->logbook)
    replica_->snapshots->logbook->add_step(replica_->steps_taken, result);
  return result;
}

void Transaction::update(StepResult& result) {
  const std::vector<double>& squares = closing_->squared_norms;
  const bool loss_is_finite = std::isfinite(result.loss.value());
  if (loss_is_finite)
    result.gradient_norm = std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0)) * gradient_scale();
  result.applied = loss_is_finite && std::isfinite(*result.gradient_norm);
  // A lower scale can mend a gradient, but not a loss.
  std::optional<LossScaler>& scaler = replica_->scaler;
  const bool is_scalers_case = scaler && loss_is_finite;
  if (is_scalers_case) scaler->update(!result.applied);

  NonFiniteSteps& bad_steps = replica_->non_finite_steps;
  if (result.applied) {
    if (updating_card_ == nullptr)
      replica_->synchroniser.update({closing_->used, squares, gradient_scale(), *result.gradient_norm});
    buffers_.commit(closing_->changes_other_buffers);
    replica_->loss_history.add(replica_->steps_taken, result.loss.value());
    bad_steps.clear();
  } else if (!is_scalers_case || scaler->progress().overflows_at_floor > 0) {
    bad_steps.add(replica_->steps_taken + 1, find_cause());
    if (is_scalers_case ? scaler->is_stuck() : bad_steps.count() >= most_non_finite_steps) {
      release();
      replica_->fail_diverged(bad_steps.describe());
    }
    if (bad_steps.count() == 1 && replica_->world.rank() == 0) log_warning("skipped, as {}", bad_steps.describe());
  }
}

// Collective.
NonFiniteCause Transaction::find_cause() const {
  OwnEvidence evidence{.parts = parts_, .loss = terms_.own_sum(), .has_bad_gradient = has_bad_gradient_};
  for (const PartLoss& loss : losses_) evidence.loss += loss.sum.item();
  const std::vector<double>& norms = closing_->squared_norms;
  const auto bad = std::ranges::find_if(norms, [](double norm) { return !std::isfinite(norm); });
  return {bad != norms.end() ? replica_->synchroniser.parameters()[bad - norms.begin()].name : "",
          place_of_origin(replica_->world, evidence)};
}

}  // namespace paddle_dp
