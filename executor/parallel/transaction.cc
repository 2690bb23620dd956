#include "executor/parallel/transaction.h"

#include <cmath>

#include <paddle_dp/ops.h>

#include "executor/parallel/sparse_gradients.h"
#include "imperative/autograd/node.h"
#include "runtime/base/check.h"
#include "runtime/kernels/map.h"
#include "runtime/kernels/reduce.h"

namespace paddle_dp {
namespace {

// The closing's first numbers. One squared norm for each parameter follows, then one use for each.
enum ClosingField : uint8_t { closing_loss, closing_count, closing_vetoes, closing_fields };

// The elements of a parameter's summed gradient: undefined if it has none.
Tensor summed_values(const Variable& parameter) {
  const autograd::Leaf& leaf = autograd::Access::leaf(parameter);
  if (const auto* sparse = std::get_if<SelectedRows>(&leaf.gradient)) return sparse->value;
  return leaf.home ? leaf.home : autograd::dense_gradient(leaf.gradient);
}

}  // namespace

Transaction::Transaction(std::shared_ptr<Replica> replica, std::vector<Batch> parts)
    : replica_(std::move(replica)), parts_(std::move(parts)) {
  require(!replica_->has_open_step, "DataParallel: the previous step is still open; commit it first");
  std::array<int64_t, 2> opening{0, replica_->stop_requested ? 1 : 0};
  for (Batch& part : parts_) {
    require(part.ids || part.fields.empty(), "DataParallel: a batch needs its samples' ids, which also count them");
    opening[0] += part.size();
    part = part.to(replica_->world.device());
  }
  all_reduce(replica_->world, Tensor::wrap<int64_t>(opening));
  samples_ = opening[0];
  stop_requested_ = opening[1] > 0;
  loss_scale_ = replica_->scaler ? replica_->scaler->scale() : 1;
  replica_->refresh_buckets();
  replica_->optimizer.zero_grad();
  context_.step = replica_->steps_taken;
  context_.defer = [this](std::function<void()> change) { deferred_.push_back(std::move(change)); };
  if (!replica_->layers.is_idle()) context_.sum_across_ranks = std::bind_front(&LayerExchange::sum, &replica_->layers);
  replica_->has_open_step = true;
}

Transaction::~Transaction() {
  if (committed_) return;
  // The peers may be waiting in this step. Telling them also ends the sums that this rank has started.
  if (std::uncaught_exceptions() > exceptions_at_start_) replica_->abort("an exception ended its step");
  release();
}

void Transaction::release() noexcept {
  leave_part();
  replica_->buckets->abandon();
  replica_->has_open_step = false;
}

void Transaction::require_open(std::string_view call) const {
  require(!closing_, "{}: this step's gradients have been summed already", call);
}

const Batch& Transaction::enter_part(size_t index) {
  context_.sample_ids = parts_[index].ids;
  context_.random_calls.clear();
  PartContext::current() = &context_;
  return parts_[index];
}

void Transaction::leave_part() {
  if (PartContext::current() == &context_) PartContext::current() = nullptr;
}

void Transaction::backward(const Loss& loss) {
  require_open("backward");
  require(backward_calls_ < parts_.size(),
          "backward: called more often than the step has parts, {}; add the losses first", parts_.size());
  if (++backward_calls_ == parts_.size()) replica_->buckets->expect_last_backward();
  loss_sums_.push_back(loss.sum().value());
  loss_counts_.push_back(loss.count());
  require(!NoGrad::is_active(), "backward: called under NoGrad");
  if (!loss.sum().requires_grad()) return;  // This rank's branch used no parameter.
  loss.sum().backward(
      {.seed = scalar_like(loss.sum(), loss_scale_ / static_cast<double>(std::max<int64_t>(samples_, 1)))});
}

void Transaction::veto() {
  require_open("veto");
  vetoed_ = true;
}

// This rank's terms of the closing, less the uses, on the CPU.
Tensor Transaction::measure(bool with_norms) const {
  const Communicator& world = replica_->world;
  const std::vector<Variable>& parameters = replica_->optimizer.parameters();
  const Tensor terms = Tensor::zeros({closing_fields + 2 * std::ssize(parameters)}, float64, world.device());
  const auto add = [&](ClosingField field, const Tensor& term) {
    const Tensor total = terms.slice(0, field, 1);
    launch(Map<fn::Add>{{}, {total, term.to(total.device()).reshape({1})}, total});
  };
  for (const Tensor& sum : loss_sums_) add(closing_loss, sum);
  for (const Tensor& count : loss_counts_) add(closing_count, count);
  if (with_norms) {
    SumSquares squares{.output = terms.slice(0, closing_fields, std::ssize(parameters))};
    for (const Variable& parameter : parameters) {
      const Tensor values = summed_values(parameter);
      squares.inputs.push_back(values ? own_part(world, values.reshape({values.numel()})) : terms.slice(0, 0, 0));
    }
    launch(squares);
  }
  return terms.to(cpu);
}

Transaction::Closing Transaction::close(bool with_norms) {
  leave_part();
  const std::vector<Variable>& parameters = replica_->optimizer.parameters();
  replica_->layers.finish_step();
  replica_->buckets->finish();
  sum_sparse_gradients(replica_->world, parameters);

  const Tensor exchange = measure(with_norms);
  const std::span<double> terms = exchange.values<double>();
  const std::span<double> uses = terms.last(parameters.size());
  terms[closing_vetoes] = vetoed_ ? 1 : 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    uses[i] = std::holds_alternative<std::monostate>(parameters[i].gradient()) ? 0 : 1;
  }
  all_reduce(replica_->world, exchange);

  for (size_t i = 0; i < parameters.size(); ++i) {
    autograd::Leaf& leaf = autograd::Access::leaf(parameters[i]);
    if (uses[i] > 0 && leaf.home) leaf.gradient = leaf.home;
  }
  Closing closing{{terms[closing_loss], terms[closing_count]}, terms[closing_vetoes] > 0};
  if (with_norms) closing.squared_norms.assign(terms.begin() + closing_fields, uses.begin());
  closing.gradient_scale = static_cast<double>(std::max<int64_t>(samples_, 1)) / loss_scale_ /
                           (closing.loss.count > 0 ? closing.loss.count : 1);
  return closing;
}

void Transaction::reduce_gradients() {
  require_open("reduce_gradients");
  closing_ = close(false);
  for (const Variable& parameter : replica_->optimizer.parameters()) {
    const Tensor values = summed_values(parameter);
    if (values) launch(Map<fn::Affine>{{closing_->gradient_scale}, {values}, values});
  }
  closing_->gradient_scale = 1;
}

StepResult Transaction::commit() {
  require(!committed_, "commit: this step has been committed already");
  std::optional<LossScaler>& scaler = replica_->scaler;
  const Clipping& clipping = replica_->optimizer.clipping();
  if (!closing_) closing_ = close(scaler || clipping.global_norm > 0 || clipping.norm > 0);
  committed_ = true;
  release();

  StepResult result{.loss = closing_->loss, .samples = samples_, .loss_scale = loss_scale_};
  if (!closing_->vetoed && closing_->loss.count > 0) {
    const UpdateResult update =
        replica_->optimizer.step({closing_->gradient_scale, scaler.has_value(), closing_->squared_norms});
    result.applied = update.applied;
    result.gradient_norm = update.gradient_norm;
    if (scaler) scaler->update(!update.applied);
  }
  for (size_t i = 0; result.applied && i < deferred_.size(); ++i) deferred_[i]();
  ++replica_->steps_taken;
  replica_->steps_skipped += result.applied ? 0 : 1;
  if (scaler && scaler->is_stuck()) fail_stuck();
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  return result;
}

void Transaction::fail_stuck() const {
  const auto is_bad = [](double value) { return !std::isfinite(value); };
  const std::vector<double> losses =
      all_gather(replica_->world, measure(false).slice(0, closing_loss, 1)).to_vector<double>();
  const auto bad_loss = std::ranges::find_if(losses, is_bad);
  const std::vector<Variable>& parameters = replica_->optimizer.parameters();
  const auto bad_parameter = std::ranges::find_if(parameters, [&](const Variable& parameter) {
    const Tensor values = summed_values(parameter);
    return values && is_bad(sum(pow(values, 2)).item());
  });
  fail<Error>(
      "step {}: gradients are not finite even at the lowest loss scale, {}; the first such is that of {}, and {}",
      replica_->steps_taken, loss_scale_,
      bad_parameter != parameters.end() ? replica_->name_of(*bad_parameter) : "no single parameter",
      bad_loss != losses.end() ? fmt::format("the loss was already {} on rank {}", *bad_loss, bad_loss - losses.begin())
                               : "the loss was finite on every rank");
}

}  // namespace paddle_dp
