#include "executor/parallel/transaction.h"

#include <cmath>
#include <cstring>

#include <paddle_dp/collectives.h>
#include <paddle_dp/ops.h>

#include "executor/checkpoint/checkpointer.h"
#include "executor/parallel/diagnosis.h"
#include "executor/parallel/run_settings.h"
#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp {
namespace {

// The last terms of the closing. The ranks' digests are all equal just if their variance, which two sums give, is 0.
struct Tally {
  static constexpr int64_t fields = 4;
  double edits, vetoes, digests, squared_digests;

  bool digests_differ(int ranks) const {
    const auto sum = static_cast<uint64_t>(digests);
    return sum * sum != ranks * static_cast<uint64_t>(squared_digests);
  }
};

}  // namespace

Transaction::Transaction(std::shared_ptr<Replica> replica, std::vector<Batch> parts)
    : replica_(std::move(replica)), parts_(std::move(parts)) {
  require(!replica_->has_open_step, "DataParallel: the previous step is still open; commit it first");
  if (replica_->shards > 0) require_own_shards();
  announce_step(replica_->steps_taken + 1);
  const bool wants_save = replica_->checkpoints && replica_->checkpoints->wants_save();
  std::array<int64_t, 3> opening{0, replica_->stop_requested ? 1 : 0, wants_save ? 1 : 0};
  for (Batch& part : parts_) {
    require(part.ids || part.fields.empty(), "DataParallel: a batch needs its samples' ids, which also count them");
    opening[0] += part.size();
    part = part.to(replica_->world.device());
  }
  all_reduce(replica_->world, Tensor::wrap<int64_t>(opening));
  samples_ = opening[0];
  stop_requested_ = opening[1] > 0;
  if (opening[2] > 0 && replica_->checkpoints) replica_->checkpoints->start_save();
  loss_scale_ = replica_->scaler ? replica_->scaler->scale() : 1;
  replica_->flow.prepare(replica_->steps_taken);
  context_.step = replica_->steps_taken;
  context_.defer = [this](std::function<void()> change) {
    if (shard_ == 0) deferred_.push_back(std::move(change));  // The running statistics are the first shard's.
  };
  if (!replica_->layers.is_idle()) context_.sum_across_ranks = std::bind_front(&LayerExchange::sum, &replica_->layers);
  replica_->has_open_step = true;
}

Transaction::~Transaction() {
  if (committed_) return;
  // The peers may be waiting in this step. Telling them also ends the sums that this rank has started.
  if (std::uncaught_exceptions() > exceptions_at_start_) replica_->world.abort("an exception ended its step");
  release();
}

void Transaction::release() noexcept {
  leave_part();
  replica_->flow.abandon();
  replica_->has_open_step = false;
}

void Transaction::require_open(std::string_view call) const {
  require(!closing_, "{}: this step's gradients have been summed already", call);
}

void Transaction::require_own_shards() const {
  const Range own = replica_->own_shards;
  int64_t lowest = own.first;
  for (const Batch& part : parts_) {
    require(part.shard >= lowest && part.shard < own.first + own.length,
            "a reproducible run needs its batches in {} logical shards, and this data does not come so",
            replica_->shards);
    lowest = *part.shard;
  }
}

void Transaction::end_shards_before(int64_t shard) {
  const Range own = replica_->own_shards;
  while (own.first + shard_sums_.count() < shard) shard_sums_.end_shard(shard_sums_.count() + 1 == own.length);
}

const Batch& Transaction::enter_part(size_t index) {
  if (replica_->shards > 0) {
    require(parts_[index].shard >= shard_, "a reproducible step goes through its parts only once");
    shard_ = *parts_[index].shard;
    end_shards_before(shard_);
    set_cpu_threads(1);  // oneDNN's sums depend on its threads.
  }
  context_.sample_ids = parts_[index].ids;
  context_.random_calls.clear();
  PartContext::current() = &context_;
  forward_scope_.emplace("forward", EventType::forward);
  return parts_[index];
}

void Transaction::leave_part() {
  forward_scope_.reset();
  if (PartContext::current() == &context_) PartContext::current() = nullptr;
  if (replica_->shards > 0) set_cpu_threads(threads_at_start_);
}

void Transaction::backward(const Loss& loss) {
  require_open("backward");
  forward_scope_.reset();
  const RecordEvent scope("backward", EventType::backward);
  require(backward_calls_ < parts_.size(),
          "backward: called more often than the step has parts, {}; add the losses first", parts_.size());
  if (++backward_calls_ == parts_.size() && replica_->shards == 0 && !is_watched_)
    replica_->flow.expect_last_backward();
  losses_.push_back({loss.sum().value(), loss.count(), shard_});
  require(!NoGrad::is_active(), "backward: called under NoGrad");
  if (!loss.sum().requires_grad()) return;  // This rank's branch used no parameter.
  loss.sum().backward(
      {.seed = scalar_like(loss.sum(), loss_scale_ / static_cast<double>(std::max<int64_t>(samples_, 1)))});
}

void Transaction::veto() {
  require_open("veto");
  vetoed_ = true;
}

int64_t Transaction::loss_fields() const { return 2 * std::max(replica_->shards, 1); }

// This rank's terms of the closing, on the CPU: each shard's loss and count, and each parameter's squared norm. Room
// follows for each parameter's use, and for a `Tally`. In a reproducible run, only one rank adds to each number.
Tensor Transaction::measure(bool with_norms) const {
  const Communicator& world = replica_->world;
  const std::vector<Variable>& parameters = replica_->optimizer.parameters();
  const Tensor terms =
      Tensor::zeros({loss_fields() + 2 * std::ssize(parameters) + Tally::fields}, float64, world.device());
  const auto add = [&](int64_t field, const Tensor& term) {
    const Tensor total = terms.slice(0, field, 1);
    launch(Map<fn::Add>{{}, {total, term.to(total.device()).reshape({1})}, total});
  };
  for (const PartLoss& loss : losses_) add(2 * loss.shard, loss.sum), add(2 * loss.shard + 1, loss.count);
  if (with_norms)
    launch(SumSquares{replica_->flow.own_terms_of_norms(), terms.slice(0, loss_fields(), std::ssize(parameters))});
  return terms.to(cpu);
}

Transaction::Closing Transaction::close(bool whole_sums) {
  leave_part();
  const std::vector<Variable>& parameters = replica_->optimizer.parameters();
  replica_->layers.finish_step();
  end_shards_before(replica_->own_shards.first + replica_->own_shards.length);
  has_bad_gradient_ = is_watched_ && has_non_finite_gradient(parameters);
  replica_->flow.sum(whole_sums);

  const Tensor exchange = measure(!whole_sums);
  const std::span<double> terms = exchange.values<double>();
  const std::span<double> uses = terms.subspan(loss_fields() + parameters.size());
  const double digest = digest_of_rates(replica_->optimizer);
  Tally tally{replica_->has_edited_weights() ? 1.0 : 0.0, vetoed_ ? 1.0 : 0.0, digest, digest * digest};
  std::memcpy(terms.last(Tally::fields).data(), &tally, sizeof tally);
  for (size_t i = 0; i < parameters.size(); ++i) {
    uses[i] = std::holds_alternative<std::monostate>(parameters[i].gradient()) ? 0 : 1;
  }
  all_reduce(replica_->world, exchange);

  for (size_t i = 0; i < parameters.size(); ++i) {
    if (uses[i] > 0 && parameters[i].requires_grad()) replica_->flow.adopt_sum(parameters[i]);
  }
  std::memcpy(&tally, terms.last(Tally::fields).data(), sizeof tally);
  Closing closing{.vetoed = tally.vetoes > 0,
                  .ranks_that_edited = static_cast<int>(tally.edits),
                  .rates_differ = tally.digests_differ(replica_->world.size())};
  for (int64_t field = 0; field < loss_fields(); field += 2) closing.loss.add(Mean{terms[field], terms[field + 1]});
  if (!whole_sums) closing.squared_norms.assign(terms.begin() + loss_fields(), uses.begin());
  closing.gradient_scale = static_cast<double>(std::max<int64_t>(samples_, 1)) / loss_scale_ /
                           (closing.loss.count > 0 ? closing.loss.count : 1);
  return closing;
}

void Transaction::reduce_gradients() {
  require_open("reduce_gradients");
  closing_ = close(true);
  for (const Variable& parameter : replica_->optimizer.parameters()) {
    const Tensor values = autograd::summed_values(autograd::Access::leaf(parameter));
    if (values) launch(Map<fn::Affine>{{closing_->gradient_scale}, {values}, values});
  }
  closing_->gradient_scale = 1;
}

StepResult Transaction::commit() {
  require(!committed_, "commit: this step has been committed already");
  if (!closing_) closing_ = close(false);
  committed_ = true;
  release();
  if (closing_->rates_differ) require_same_on_all_ranks(replica_->world, settings_of(replica_->optimizer));
  replica_->compare_weights(closing_->ranks_that_edited);

  StepResult result{.loss = closing_->loss, .samples = samples_, .loss_scale = loss_scale_};
  if (!closing_->vetoed && closing_->loss.count != 0) update(result);
  replica_->end_step(result.applied);
  step_scope_.end();
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  return result;
}

void Transaction::update(StepResult& result) {
  const bool loss_is_finite = std::isfinite(result.loss.value());
  if (loss_is_finite) {
    const UpdateResult update =
        replica_->flow.update({.gradient_scale = closing_->gradient_scale, .squared_norms = closing_->squared_norms});
    result.applied = update.applied;
    result.gradient_norm = update.gradient_norm;
  }
  // A lower scale can mend a gradient, but not a loss.
  std::optional<LossScaler>& scaler = replica_->scaler;
  const bool is_scalers_case = scaler && loss_is_finite;
  if (is_scalers_case) scaler->update(!result.applied);

  NonFiniteSteps& bad_steps = replica_->non_finite_steps;
  if (result.applied) {
    for (const std::function<void()>& change : deferred_) change();
    replica_->loss_history.add(replica_->steps_taken, result.loss.value());
    bad_steps.clear();
  } else if (!is_scalers_case || scaler->progress().overflows_at_floor > 0) {
    bad_steps.add(replica_->steps_taken + 1, find_cause());
    if (is_scalers_case ? scaler->is_stuck() : bad_steps.count() >= most_non_finite_steps)
      replica_->fail_diverged(bad_steps.describe());
    if (bad_steps.count() == 1 && replica_->world.rank() == 0) log_warning("skipped, as {}", bad_steps.describe());
  }
}

// Collective.
NonFiniteCause Transaction::find_cause() const {
  OwnEvidence evidence{.parts = parts_, .has_bad_gradient = has_bad_gradient_};
  for (const PartLoss& loss : losses_) evidence.loss += loss.sum.item();
  const std::vector<Variable>& parameters = replica_->optimizer.parameters();
  const Tensor squares = measure(true).slice(0, loss_fields(), std::ssize(parameters));
  all_reduce(replica_->world, squares);
  const std::span<double> norms = squares.values<double>();
  const auto bad = std::ranges::find_if(norms, [](double norm) { return !std::isfinite(norm); });
  return {bad != norms.end() ? replica_->name_of(parameters[bad - norms.begin()]) : "",
          place_of_origin(replica_->world, evidence)};
}

}  // namespace paddle_dp
