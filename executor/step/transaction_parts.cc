// The middle of a step: going through its parts, each with its forward and backward, run by the program or replayed.
#include <paddle_dp/ops.h>

#include "executor/step/transaction.h"
#include "runtime/base/check.h"
#include "runtime/capture/capture.h"

namespace paddle_dp {

// What a recording keeps must find the step that is open when it is replayed.
void Transaction::connect_layers() {
  context_.defer = [replica = replica_.get()](const PartContext::Change& change, std::vector<Tensor> values,
                                              const std::vector<Variable>& buffers) {
    capture::hand_over(std::move(values), [=](std::span<const Tensor> got) {
      Transaction& step = *replica->open_step;
      step.buffers_.defer(step.split_.group(), std::bind_front(change, std::vector(got.begin(), got.end())), buffers);
    });
  };
  if (replica_->world.size() == 1 || split_.is_reproducible()) return;
  context_.add_rest_of_batch = [exchange = &replica_->exchange](const Tensor& totals, const Variable& layer) {
    capture::call_in_order({totals}, [=](std::span<const Tensor> got) { exchange->sum_for_layer(got[0], layer); });
  };
}

size_t Transaction::first_part_to_run(Step::Site loop) {
  capture::refuse("it goes through the parts twice");
  stop_recording("the program leaves the loop over the parts early");
  const bool is_fresh = !has_entered_part_ && !closing_ && !vetoes_ && backward_calls_ == 0;
  captured_loop_.reset();
  if (replica_->capture && is_fresh && context_.random_calls.empty() && !is_watched_ && !NoGrad::is_active() &&
      !capture::is_recording())
    captured_loop_ = loop;
  return replay_parts_from(0);
}

size_t Transaction::next_part_to_run(size_t done) {
  if (captured_loop_ && replica_->capture) {
    if (backward_calls_ != backward_calls_before_part_ + 1)
      capture::refuse("it does not call backward once for each part");
    capture::before_replays([replica = replica_.get(), calls = context_.random_calls] {
      replica->open_step->context_.random_calls = calls;
    });
    context_.sample_ids = parts_[done].ids;
    replica_->capture->finish();
  }
  return replay_parts_from(done + 1);
}

size_t Transaction::replay_parts_from(size_t index) {
  entered_ahead_.reset();
  if (!captured_loop_ || !replica_->capture || closing_ || vetoes_) return index;
  PartCapture& capture = *replica_->capture;
  for (; index < parts_.size() && backward_calls_ == index; ++index) {
    enter_part(index);
    backward_calls_before_part_ = backward_calls_;
    const bool is_last = index + 1 == parts_.size() && split_.is_in_last_group();
    if (capture.replay(parts_[index], {*captured_loop_, is_last})) continue;
    if (const Batch* recorded = capture.recorded_part()) {
      context_.sample_ids = recorded->ids;
      capture::before_replays([replica = replica_.get()] {
        Transaction& step = *replica->open_step;
        const Synchroniser::Collecting collecting(replica->synchroniser);
        ++step.backward_calls_;
        step.expect_last_backward();
      });
    }
    entered_ahead_ = index;
    break;
  }
  return index;
}

void Transaction::stop_recording(std::string_view reason) noexcept {
  if (replica_->capture && replica_->open_step == this) replica_->capture->abandon(reason);
}

const Batch& Transaction::enter_part(size_t index) {
  if (entered_ahead_ == index && replica_->capture) {
    const Batch* recorded = replica_->capture->recorded_part();
    return recorded != nullptr ? *recorded : parts_[index];
  }
  const Batch& part = parts_[index];
  if (closing_) return part;
  part_index_ = index;
  if (split_.is_reproducible()) {
    if (split_.enter(part)) buffers_.end_group();
    buffers_.add_samples(part.size());
    if (term_gradients_.is_empty()) split_.end_earlier_groups(std::bind_front(&Transaction::end_group, this));
  }
  context_.sample_ids = part.ids;
  context_.sample_group = split_.group();
  if (std::exchange(has_entered_part_, true)) context_.random_calls.clear();
  PartContext::current() = &context_;
  StepExchange::current() = &replica_->exchange;
  pass_scope_.emplace("forward", EventType::forward);
  return part;
}

void Transaction::leave_part() {
  pass_scope_.reset();
  if (PartContext::current() == &context_) PartContext::current() = nullptr;
  if (StepExchange::current() == &replica_->exchange) StepExchange::current() = nullptr;
  split_.leave();
}

void Transaction::begin_backward() {
  require(!closing_, "backward: this step's gradients have been summed already");
  require(!NoGrad::is_active(), "backward: called under NoGrad");
  require(has_entered_part_ || (parts_.size() <= 1 && !split_.is_reproducible()),
          "backward: take this step's batches from step.parts(), which tells it and the layers whose samples they see");
  require(backward_calls_++ < parts_.size(),
          "backward: called more often than the step has parts, {}; give it several losses at once, as terms",
          parts_.size());
  StepExchange::current() = &replica_->exchange;
  // A card's graph is not cut in two for this. The host only launches it, in either scope.
  const auto begin_scope = [replica = replica_.get()](std::span<const Tensor>) {
    replica->open_step->pass_scope_.emplace("backward", EventType::backward);
  };
  replica_->world.device().is_cpu() ? capture::call_in_order({}, begin_scope) : begin_scope({});
}

void Transaction::expect_last_backward() const {
  if (backward_calls_ == parts_.size() && split_.is_in_last_group() && !is_watched_)
    replica_->synchroniser.expect_last_backward();
}

// On the host, so that a replay on a card uploads it together with its other inputs.
Tensor Transaction::seed_for(DType dtype, double factor) const { return Tensor::full({}, loss_scale_ * factor, dtype); }

void Transaction::run_backward(const Variable& sum, const Tensor& seed, bool keep_graph) const {
  const Synchroniser::Collecting collecting(replica_->synchroniser);
  if (!sum.requires_grad()) return;  // This rank's branch used no parameter.
  const autograd::PartialBackward partial(replica_->world.size() > 1);
  sum.backward({.seed = seed.to(sum.device()), .keep_graph = keep_graph});
}

void Transaction::run_whole_backward(const Variable& sum, const Tensor& seed) const {
  const size_t next = part_index_ + 1;
  replica_->synchroniser.begin_backward(split_.group(), next >= parts_.size() || parts_[next].shard != split_.group());
  run_backward(sum, seed);
  replica_->synchroniser.end_backward();
}

void Transaction::backward(const Loss& loss) {
  begin_backward();
  Replica* replica = replica_.get();
  expect_last_backward();
  run_whole_backward(loss.sum(), capture::varying([replica, dtype = loss.sum().dtype()] {
                       return replica->open_step->seed_for(dtype, 1 / replica->open_step->divisor());
                     }));
  capture::hand_over({loss.sum().value(), loss.count()}, [replica](std::span<const Tensor> got) {
    Transaction& step = *replica->open_step;
    step.losses_.push_back({got[0], got[1], step.split_.group()});
    step.pass_scope_.reset();
  });
}

void Transaction::backward(const std::vector<LossTerm>& terms) {
  capture::refuse("its loss has several terms, whose counts the ranks exchange");
  begin_backward();
  terms_.add(terms);
  if (opening_.ranks_with_one_part < replica_->world.size() || split_.is_reproducible()) {
    for (const LossTerm& term : terms) {
      run_backward(term.loss.sum(), seed_for(term.loss.sum().dtype(), term.weight / divisor()), &term != &terms.back());
      const Synchroniser::Collecting collecting(replica_->synchroniser);
      term_gradients_.take(split_.group(), term.name);
    }
    return pass_scope_.reset();
  }
  const TermTotals totals = terms_.totals(replica_->exchange);
  Variable total = Tensor::zeros({}, float32, replica_->world.device());
  for (const LossTerm& term : terms) {
    const double count = totals.at(term.name).mean.count;
    if (count != 0 && term.loss.sum().requires_grad()) total = total + term.loss.sum() * (term.weight / count);
  }
  expect_last_backward();
  run_whole_backward(total, seed_for(total.dtype(), 1));
  pass_scope_.reset();
}

}  // namespace paddle_dp
