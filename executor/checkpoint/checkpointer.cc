#include "executor/checkpoint/checkpointer.h"

#include <csignal>

#include "executor/checkpoint/sharing.h"
#include "executor/checkpoint/training_state.h"
#include "executor/parallel/replica.h"
#include "runtime/base/check.h"
#include "runtime/base/log.h"

namespace paddle_dp {

Checkpointer::Checkpointer(Replica& replica) : replica_(replica), options_(replica.saving) {
  require(options_.every >= 0 && options_.keep >= 1, "checkpoints cannot come every {} steps, with {} kept",
          options_.every, options_.keep);
  all_or_none(replica_.world, [&] {
    std::error_code missing;
    require(options_.folder.empty() || !exists(options_.folder / "manifest.pb", missing),
            "{}: is one checkpoint, where a folder of them is expected; name the folder above it, or give this one as "
            "--continue-from",
            options_.folder.string());
  });
  if (options_.on_signals) signals_.emplace();
  if (!options_.folder.empty()) folder_ = CheckpointFolder::claim(replica_.world, options_.folder);
  if (!resume() && !options_.continue_from.empty()) continue_from_other_run();
  if (!folder_) return;
  // The first touch of new memory costs several copies, so that too is done while training runs.
  snapshot_ = foresee_state(replica_);
  write_in_background([this] {
    for (auto& [file, tensors] : snapshot_.files) {
      for (auto& [name, tensor] : tensors) tensor = Tensor::zeros(tensor.shape(), tensor.dtype());
    }
  });
}

Checkpointer::~Checkpointer() {
  try {
    if (write_.valid()) write_.get();
    require<Diverged>(non_finite_name_.empty(), "step {} was not saved, as {} is not finite", saved_step_,
                      non_finite_name_);
  } catch (const std::exception& error) {
    log_warning("{}", error.what());
  }
}

Checkpoint Checkpointer::read_finite(const std::filesystem::path& path) const {
  Checkpoint checkpoint = read_checkpoint(path, options_.key);
  const std::string name = first_non_finite(replica_, checkpoint);
  require<DamagedCheckpoint>(name.empty(), "{}: its {} is not finite", path.string(), name);
  return checkpoint;
}

bool Checkpointer::resume() {
  const Communicator& world = replica_.world;
  CheckpointPaths own;
  all_or_none(world, [&] { own = folder_ ? list_checkpoints(folder_->path()) : CheckpointPaths{}; });
  const NewestCheckpoint newest = share_newest(world, own, std::bind_front(&Checkpointer::read_finite, this));
  if (!newest.checkpoint) return false;
  restore_run(replica_, *newest.checkpoint);
  replica_.resumed_from = newest.checkpoint->path;
  saved_step_ = replica_.steps_taken;
  all_or_none(world, [&] {
    for (const std::filesystem::path& path : newest.damaged) CheckpointFolder::set_aside(path, ".damaged");
    if (folder_ && !list_checkpoints(folder_->path()).contains(saved_step_))
      folder_->add(*newest.checkpoint, options_.key, options_.keep);
  });
  return true;
}

void Checkpointer::continue_from_other_run() {
  const Communicator& world = replica_.world;
  const std::filesystem::path& source = options_.continue_from;
  const std::optional<Checkpoint> checkpoint =
      share_newest_at(world, source, std::bind_front(&Checkpointer::read_finite, this));
  all_or_none(world,
              [&] { require(checkpoint.has_value(), "{}: has no checkpoint to continue from", source.string()); });
  restore_learning(replica_, *checkpoint);
  replica_.resumed_from = checkpoint->path;
}

bool Checkpointer::wants_save() {
  if (signals_ && signals_->take_sigterm()) replica_.stop_requested = true;
  const int64_t step = replica_.steps_taken;
  const bool is_due = options_.every > 0 && step > 0 && step % options_.every == 0 && step != saved_step_;
  return (signals_ && signals_->take_sigusr1()) || write_failed_ || is_due;
}

void Checkpointer::write_in_background(std::function<void()> work) {
  write_ = std::async(std::launch::async, [this, work = std::move(work)] {
    sigset_t oversize;  // A file past its size limit is then a failed write, and not the end of the process.
    sigemptyset(&oversize);
    sigaddset(&oversize, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &oversize, nullptr);
    set_cpu_threads(1);
    try {
      work();
    } catch (...) {
      write_failed_ = true;
      throw;
    }
  });
}

void Checkpointer::finish_write() {
  try {
    all_or_none(replica_.world, [&] {
      if (write_.valid()) write_.get();
    });
  } catch (const FileError&) {
    write_failed_ = false;
    saved_step_ = -1;
    snapshot_ = {};
    throw;
  }
  if (const std::optional<std::string> name = first_message(replica_.world, std::exchange(non_finite_name_, {}))) {
    write_failed_ = false;
    replica_.fail_diverged(fmt::format("after step {}, {} is not finite", std::exchange(saved_step_, -1), *name));
  }
}

void Checkpointer::start_save() {
  const auto start = std::chrono::steady_clock::now();
  finish_write();
  if (std::exchange(saved_step_, replica_.steps_taken) == replica_.steps_taken) return;
  copy_state(replica_, folder_ ? &snapshot_ : nullptr);
  if (!folder_) return;
  write_in_background([this] {
    non_finite_name_ = first_non_finite(replica_, snapshot_);
    if (non_finite_name_.empty()) return folder_->add(snapshot_, options_.key, options_.keep);
    write_failed_ = true;
  });
  const std::chrono::duration<double, std::milli> pause = std::chrono::steady_clock::now() - start;
  log_verbose(1, "the checkpoint of step {} paused training for {:.2f} ms", saved_step_, pause.count());
}

void Checkpointer::save() {
  start_save();
  finish_write();
}

std::string Checkpointer::roll_back() {
  const Communicator& world = replica_.world;
  if (write_.valid()) write_.wait();
  CheckpointPaths own;
  all_or_none(world, [&] { own = folder_ ? list_checkpoints(folder_->path()) : CheckpointPaths{}; });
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
