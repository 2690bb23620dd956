#include <paddle_dp/data_parallel.h>

#include "executor/checkpoint/checkpointer.h"
#include "executor/checkpoint/packed_state.h"
#include "executor/data/seeking.h"
#include "executor/shards/sharded_weights.h"
#include "executor/snapshot/snapshots.h"
#include "executor/step/transaction.h"
#include "executor/table/keyed_rows.h"
#include "runtime/base/check.h"
#include "runtime/core/finite.h"

namespace paddle_dp {
namespace {

void require_finite_last_step(Replica& replica) {
  if (replica.non_finite_steps.count() > 0) replica.fail_diverged(replica.non_finite_steps.describe());
  for (const Companion& companion : replica.companions) require_finite_last_step(companion.replica());
}

std::string plan_of(const Replica& replica) {
  std::string text = to_string(replica.synchroniser.plan());
  if (replica.capture) text += '\n' + replica.capture->describe();
  if (replica.card_commit && !replica.card_commit->obstacle().empty())
    text += fmt::format(" The host waits for the card before the update, because {}.", replica.card_commit->obstacle());
  return text;
}

Logbook* logbook_of(const Replica& replica) {
  return replica.snapshots && replica.snapshots->logbook ? &*replica.snapshots->logbook : nullptr;
}

// A forward that asks for this may branch on it.
template <class Number>
Number of_this_step(Number number) {
  capture::refuse("it asks the DataParallel for its step, position or loss scale");
  return number;
}

}  // namespace

const Batch& Step::Parts::Iterator::operator*() const { return transaction->enter_part(index); }
void Step::Parts::Iterator::operator++() { index = transaction->next_part_to_run(index); }
Step::Parts::Iterator Step::Parts::begin() const { return {transaction_, transaction_->first_part_to_run(loop_)}; }
size_t Step::Parts::size() const { return transaction_->parts().size(); }

Step::Step(std::unique_ptr<Transaction> transaction) : transaction_(std::move(transaction)) {}
Step::Step(Step&&) noexcept = default;
Step& Step::operator=(Step&&) noexcept = default;
Step::~Step() = default;

void Step::backward(const Loss& loss) { transaction_->backward(loss); }
void Step::backward(const std::vector<LossTerm>& terms) { transaction_->backward(terms); }
void Step::veto() { transaction_->veto(); }
void Step::reduce_gradients() { transaction_->reduce_gradients(); }
StepResult Step::commit() { return transaction_->commit(); }

DataParallel::DataParallel(const Communicator& world, const nn::Module& model, const Optimizer& optimizer,
                           const DataParallelOptions& options)
    : DataParallel(world, model, std::vector{optimizer}, options) {}

DataParallel::DataParallel(const Communicator& world, const nn::Module& model, std::vector<Optimizer> optimizers,
                           const DataParallelOptions& options)
    : replica_(std::make_shared<Replica>(world, model, std::move(optimizers), options)) {}

Companion::Companion(std::string name, const DataParallel& parallel)
    : name_(std::move(name)), replica_(parallel.replica_) {}

std::string DataParallel::plan() const {
  std::string text = plan_of(*replica_);
  for (const Companion& companion : replica_->companions)
    text += fmt::format("\n\nThe companion '{}'. {}", companion.name(), plan_of(companion.replica()));
  return text;
}

void DataParallel::forget_recordings() const { replica_->doubt_recordings(); }

DataParallel::Steps DataParallel::steps(BatchSource source) const {
  DataPosition& position = replica_->position;
  replica_->doubt_recordings();  // Programs change their settings between epochs.
  // Each epoch may have a loader of its own, but a resume in the middle of one needs the same.
  constexpr std::string_view of_this_epoch = "in this epoch, ";
  const bool resumes_midway = replica_->resumes_an_epoch && position.step > 0;
  if (!resumes_midway)
    std::erase_if(replica_->settings, [&](const auto& entry) { return entry.first.starts_with(of_this_epoch); });
  NamedValues loader;
  for (const auto& [name, value] : settings_of(source, replica_->world))
    loader[std::string(of_this_epoch) + name] = value;
  if (std::ranges::count(number_of_each_rank(replica_->world, std::ssize(loader)), 0) == 0)
    replica_->record_settings(loader, resumes_midway);

  if (replica_->groups() > 0) split_into_groups(source, replica_->groups());
  if (std::exchange(replica_->resumes_an_epoch, false)) {
    skip_steps(source, position.step);
  } else if (std::exchange(position.step, 0) > 0 && !replica_->was_stopped) {
    ++position.epoch;  // The caller has left the last one early.
  }
  return {*this, std::move(source)};
}

void DataParallel::save_checkpoint() const {
  require(replica_->open_step == nullptr, "save_checkpoint: a step is open; commit it first");
  require_finite_last_step(*replica_);
  replica_->compare_merged_buffers();
  if (Logbook* logbook = logbook_of(*replica_)) logbook->end_stall();
  if (replica_->checkpoints) replica_->checkpoints->save();
}

void DataParallel::check_final_loss(double loss) const {
  Replica& replica = *replica_;
  require(replica.open_step == nullptr, "check_final_loss: a step is open; commit it first");
  require_finite_last_step(replica);
  const NamedTensors weights = replica.model.dense_state();
  const auto bad = std::ranges::find_if(weights, [&](const auto& entry) {
    return !replica.is_mask(entry.first) && !is_finite(own_values_of(entry.second));
  });
  std::string own = bad != weights.end() ? bad->first : "";
  for (const NamedTable& table : keyed_tables_of(replica.model)) {
    if (!table.rows.is_finite) own = table.name;
  }
  if (const auto name = first_message(replica.world, own))
    replica.fail_diverged(fmt::format("after step {}, {} is not finite", replica.steps_taken, *name));
  if (replica.loss_history.has_blown_up(loss))
    replica.fail_diverged(fmt::format("after step {}, the loss is {:.4g}", replica.steps_taken, loss));
}

void DataParallel::add_settings(const NamedValues& settings) const { replica_->record_settings(settings, true); }

std::string DataParallel::serialize() const {
  require(replica_->open_step == nullptr, "serialize: a step is open; commit it first");
  return pack_state(*replica_);
}

void DataParallel::restore(std::string_view bytes) const {
  require(replica_->open_step == nullptr, "restore: a step is open; commit it first");
  require(!replica_->checkpoints, "restore: this run has a checkpoint folder, and resumes from that");
  unpack_state(*replica_, bytes);
}

const std::filesystem::path& DataParallel::resumed_from() const { return replica_->resumed_from; }

const std::vector<Resize>& DataParallel::resizes() const {
  static const std::vector<Resize> none;
  const Logbook* logbook = logbook_of(*replica_);
  return logbook != nullptr ? logbook->resizes() : none;
}

std::vector<StepResult> DataParallel::earlier_steps() const {
  const Logbook* logbook = logbook_of(*replica_);
  return logbook != nullptr ? logbook->earlier_steps() : std::vector<StepResult>();
}

DataPosition DataParallel::position() const { return of_this_step(replica_->position); }

Step DataParallel::open_step(std::vector<Batch> parts) const {
  auto transaction = std::make_unique<Transaction>(replica_, std::move(parts));
  transaction->skip_when_dropped();
  return Step(std::move(transaction));
}

Step DataParallel::open_step(const Step& other) const {
  replica_->require_same_groups(other.transaction_->replica());
  Step step = open_step(other.transaction_->parts());
  step.transaction_->follow(*other.transaction_);
  return step;
}

void DataParallel::request_stop() const { replica_->stop_requested = true; }

bool DataParallel::is_stop_requested() const {
  if (replica_->checkpoints) replica_->checkpoints->note_sigterm();
  return replica_->stop_requested || (replica_->snapshots && replica_->snapshots->is_leaving());
}

bool DataParallel::was_stopped() const { return replica_->was_stopped; }
int64_t DataParallel::steps_taken() const { return of_this_step(replica_->steps_taken); }
int64_t DataParallel::steps_skipped() const { return of_this_step(replica_->steps_skipped); }
double DataParallel::loss_scale() const { return of_this_step(replica_->scaler ? replica_->scaler->scale() : 1); }

void DataParallel::Steps::advance() {
  if (current_ && !current_->transaction_->is_committed()) current_->transaction_->skip();
  current_.reset();
  // Not by `open_step`: a step that `break` or the end of the data drops has not been taken, and keeps its batch.
  current_ = Step(std::make_unique<Transaction>(parallel_.replica_, source_()));
  Replica& replica = *parallel_.replica_;
  replica.was_stopped = current_->transaction_->stop_was_requested();
  if (!replica.was_stopped && current_->transaction_->samples() > 0) return;
  current_.reset();
  if (replica.was_stopped) {
    replica.stop_requested = false;
    if (replica.checkpoints) replica.checkpoints->save();
  } else {
    // This epoch may be the last, and nothing says that the program will call again.
    if (replica.non_finite_steps.count() > 1) replica.fail_diverged(replica.non_finite_steps.describe());
    if (replica.checkpoints) replica.checkpoints->finish_write();
    replica.position = {replica.position.epoch + 1, 0};
  }
}

}  // namespace paddle_dp
