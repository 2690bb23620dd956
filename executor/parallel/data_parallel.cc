#include <paddle_dp/data_parallel.h>

#include "executor/checkpoint/checkpointer.h"
#include "executor/checkpoint/packed_state.h"
#include "executor/parallel/transaction.h"
#include "runtime/base/check.h"

namespace paddle_dp {

const Batch& Step::Parts::Iterator::operator*() const { return transaction->enter_part(index); }
size_t Step::Parts::size() const { return transaction_->part_count(); }

Step::Step(std::unique_ptr<Transaction> transaction) : transaction_(std::move(transaction)) {}
Step::Step(Step&&) noexcept = default;
Step& Step::operator=(Step&&) noexcept = default;
Step::~Step() = default;

void Step::backward(const Loss& loss) { transaction_->backward(loss); }
void Step::veto() { transaction_->veto(); }
void Step::reduce_gradients() { transaction_->reduce_gradients(); }
StepResult Step::commit() { return transaction_->commit(); }

DataParallel::DataParallel(const Communicator& world, const nn::Module& model, const Optimizer& optimizer,
                           const DataParallelOptions& options)
    : replica_(std::make_shared<Replica>(world, model, optimizer, options)) {}

DataParallel::Steps DataParallel::steps(BatchSource source) const {
  DataPosition& position = replica_->position;
  if (std::exchange(replica_->resumes_an_epoch, false)) {
    skip_steps(source, position.step);
  } else if (std::exchange(position.step, 0) > 0 && !replica_->was_stopped) {
    ++position.epoch;  // The caller has left the last one early.
  }
  return {*this, std::move(source)};
}

void DataParallel::save_checkpoint() const {
  require(!replica_->has_open_step, "save_checkpoint: a step is open; commit it first");
  if (replica_->checkpoints) replica_->checkpoints->save();
}

std::string DataParallel::serialize() const {
  require(!replica_->has_open_step, "serialize: a step is open; commit it first");
  return pack_state(*replica_);
}

void DataParallel::restore(std::string_view bytes) const {
  require(!replica_->has_open_step, "restore: a step is open; commit it first");
  require(!replica_->checkpoints, "restore: this run has a checkpoint folder, and resumes from that");
  unpack_state(*replica_, bytes);
}

const std::filesystem::path& DataParallel::resumed_from() const { return replica_->resumed_from; }
DataPosition DataParallel::position() const { return replica_->position; }

Step DataParallel::open_step(std::vector<Batch> parts) const {
  return Step(std::make_unique<Transaction>(replica_, std::move(parts)));
}

void DataParallel::request_stop() const { replica_->stop_requested = true; }
bool DataParallel::was_stopped() const { return replica_->was_stopped; }
int64_t DataParallel::steps_taken() const { return replica_->steps_taken; }
int64_t DataParallel::steps_skipped() const { return replica_->steps_skipped; }
double DataParallel::loss_scale() const { return replica_->scaler ? replica_->scaler->scale() : 1; }

void DataParallel::Steps::advance() {
  if (current_ && !current_->transaction_->is_committed()) {
    current_->veto();
    current_->commit();
  }
  current_.reset();
  current_ = parallel_.open_step(source_());
  Replica& replica = *parallel_.replica_;
  replica.was_stopped = current_->transaction_->stop_was_requested();
  if (!replica.was_stopped && current_->transaction_->samples() > 0) return;
  current_.reset();
  if (replica.was_stopped) {
    replica.stop_requested = false;
    parallel_.save_checkpoint();
  } else {
    replica.position = {replica.position.epoch + 1, 0};
  }
}

}  // namespace paddle_dp
