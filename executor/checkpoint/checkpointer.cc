#include "executor/checkpoint/checkpointer.h"

#include "executor/checkpoint/newest.h"
#include "executor/parallel/replica.h"
#include "executor/snapshot/snapshots.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {

Checkpointer::Checkpointer(Replica& replica, bool is_restored) : replica_(replica), options_(replica.saving) {
  require(options_.every >= 0 && options_.keep >= 1, "checkpoints cannot come every {} steps, with {} kept",
          options_.every, options_.keep);
  all_or_none(replica_.world, [&] {
    std::error_code missing;
    require(options_.folder.empty() || !exists(options_.folder / manifest_file, missing),
            "{}: is one checkpoint, where a folder of them is expected; name the folder above it, or give this one as "
            "--continue-from",
            options_.folder.string());
  });
  if (options_.on_signals) signals_.emplace();
  if (!options_.folder.empty()) {
    writer_.emplace(replica_.world, folder_.emplace(replica_.world, options_.folder), options_,
                    [&replica](std::string_view name) { return must_be_finite(replica, name); });
  }
  if (!is_restored && !(folder_ && resume()) && !options_.continue_from.empty()) continue_from_other_run();
}

StoredState Checkpointer::open_finite(const CheckpointLocation& location) const {
  StoredState state = open_checkpoint(replica_.world, location, {options_.key});
  for (const auto& [name, entry] : state.tensors.entries) {
    require<DamagedCheckpoint>(entry.is_finite || !must_be_finite(replica_, name), "{}: its {} is not finite",
                               state.path, shown_name(name));
  }
  return state;
}

bool Checkpointer::resume() {
  const Communicator& world = replica_.world;
  const NewestCheckpoint newest = find_newest(world, *folder_, std::bind_front(&Checkpointer::open_finite, this));
  if (!newest.state) return false;
  restore_run(replica_, *newest.state);
  replica_.resumed_from = newest.state->path;
  bool lacks_it = false;
  all_or_none(world, [&] {
    for (const std::filesystem::path& path : newest.damaged) CheckpointFolder::set_aside(path, ".damaged");
    lacks_it = folder_->is_keeper() && !folder_->list_if_keeper().contains(replica_.steps_taken);
  });
  if (std::ranges::max(number_of_each_rank(world, lacks_it ? 1 : 0)) > 0) save();
  saved_step_ = replica_.steps_taken;
  return true;
}

void Checkpointer::continue_from_other_run() {
  const Communicator& world = replica_.world;
  const std::filesystem::path& source = options_.continue_from;
  const std::optional<StoredState> state =
      find_newest_at(world, source, std::bind_front(&Checkpointer::open_finite, this));
  all_or_none(world, [&] { require(state.has_value(), "{}: has no checkpoint to continue from", source.string()); });
  restore_learning(replica_, *state);
  replica_.resumed_from = state->path;
}

void Checkpointer::note_sigterm() {
  if (replica_.snapshots && replica_.snapshots->takes_sigterm()) return;
  if (signals_ && signals_->take_sigterm()) replica_.stop_requested = true;
}

bool Checkpointer::wants_save() {
  note_sigterm();
  const int64_t step = replica_.steps_taken;
  const bool is_due = options_.every > 0 && step > 0 && step % options_.every == 0 && step != saved_step_;
  return (signals_ && signals_->take_sigusr1()) || writer_->has_failed() || is_due;
}

void Checkpointer::finish_write() {
  const int64_t step = std::exchange(saved_step_, -1);  // Unless all goes well.
  if (const std::optional<std::string> name = writer_->finish())
    replica_.fail_diverged(fmt::format("after step {}, {} is not finite", step, *name));
  saved_step_ = step;
}

void Checkpointer::start_save() {
  const auto start = std::chrono::steady_clock::now();
  finish_write();
  if (saved_step_ == replica_.steps_taken) return;
  writer_->start(list_state(replica_));
  saved_step_ = replica_.steps_taken;
  const std::chrono::duration<double, std::milli> pause = std::chrono::steady_clock::now() - start;
  log_verbose(1, "the checkpoint of step {} paused training for {:.2f} ms", saved_step_, pause.count());
}

void Checkpointer::save() {
  start_save();
  finish_write();
}

std::string Checkpointer::roll_back() {
  const Communicator& world = replica_.world;
  try {
    writer_->finish();
  } catch (const FileError& error) {
    if (world.rank() == 0) log_warning("{}", error.what());  // The job is about to fail with the greater trouble.
  }
  CheckpointPaths own;
  all_or_none(world, [&] { own = folder_->list_if_keeper(); });
  const int64_t healthy =
      std::ranges::max(number_of_each_rank(world, newest_up_to(own, replica_.loss_history.healthy_steps)));
  if (healthy < 0) {
    return "No checkpoint is known to be from before that. If the data is right, train again with a lower learning "
           "rate, in a new checkpoint folder";
  }
  all_or_none(world, [&] {
    for (auto later = own.upper_bound(healthy); later != own.end(); ++later)
      CheckpointFolder::set_aside(later->second, ".diverged");
  });
  saved_step_ = -1;
  return fmt::format(
      "The checkpoint of step {} in {} is from before that, and any later ones have been renamed to *.diverged. If "
      "the data is right, run the same command with a lower learning rate (--lr) to go on from there",
      healthy, options_.folder.string());
}

}  // namespace paddle_dp
