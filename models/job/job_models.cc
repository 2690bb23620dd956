// The files in which a job leaves its model.
#include <paddle_dp/model_file.h>
#include <paddle_dp/programs/job.h>

#include "executor/shards/with_weights.h"
#include "executor/state/agreement.h"
#include "models/job/final_loss.h"
#include "runtime/base/check.h"
#include "runtime/core/safetensors_folder.h"

namespace paddle_dp::models {
namespace {

void require_something_learnt(const char* flag, const std::filesystem::path& file, const DataParallel& parallel,
                              const StartingPoint& start) {
  if (parallel.steps_taken() > parallel.steps_skipped()) return;
  require(parallel.steps_taken() == 0,
          "all {} steps were skipped, so {} would get weights that have learnt nothing; "
          "train for longer, or start from a lower --loss-scale",
          parallel.steps_taken(), flag);
  require(start.weights || start.is_restored || !is_regular_file(file) || is_empty(file),
          "{} would replace {} by random weights, as nothing was trained; give --init, or delete that file", flag,
          file.string());
}

}  // namespace

void Job::save(const nn::Module& model, const DataParallel& parallel, const Task& task, const BatchSource& training,
               const std::function<void()>& write, const std::function<void()>& before_writing) {
  if (progress_) progress_->finish();
  if (parallel.steps_taken() > 0) check_final_weights(world_, model, parallel, task, training);
  all_or_none(world_, [&] {
    if (world_.rank() != 0) return;
    if (!flags_.save.empty()) require_something_learnt("--save", weights_file(flags_.save), parallel, start_);
    if (!flags_.export_to.empty()) require_something_learnt("--export", flags_.export_to, parallel, start_);
  });
  if (before_writing) before_writing();
  if (!first_rank_writes(flags_.save)) return;
  if (!write) save_model(world_, model, weights_file(flags_.save), saved_metadata(), key());
  if (write) with_weights_on_first_rank(world_, model, write);
}

Job::Metadata Job::saved_metadata() const {
  Metadata metadata = metadata_;
  metadata["format"] = "pt";  // Tells other readers that the shapes are PyTorch's.
  return metadata;
}

void Job::export_model(const nn::Module& model, const std::function<void(const std::filesystem::path&)>& write) const {
  if (!first_rank_writes(flags_.export_to)) return;
  const nn::EvaluationMode mode(model);
  with_weights_on_first_rank(world_, model, [&] { write(flags_.export_to); });
  say("exported " + flags_.export_to);
}

}  // namespace paddle_dp::models
