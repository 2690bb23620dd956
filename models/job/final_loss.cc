#include "models/job/final_loss.h"

#include <cmath>

#include <paddle_dp/keyed_table.h>
#include <paddle_dp/sharding.h>

#include "imperative/autograd/part_context.h"

namespace paddle_dp::models {
namespace {

// 0 without samples.
double mean_across(const Communicator& world, const Mean& own) {
  const Mean total = own.across(world);
  return total.count == 0 ? 0 : total.value();
}

}  // namespace

void check_final_weights(const Communicator& world, const nn::Module& model, const DataParallel& parallel,
                         const Task& task, const BatchSource& training) {
  constexpr int64_t most_steps = 16;
  const NoGrad unrecorded;
  const bool has_statistics = !model.named_buffers().empty();
  Mean in_training;
  Mean in_evaluation;
  for (int64_t step = 0; training && step < std::min(parallel.steps_taken(), most_steps); ++step) {
    const std::vector<Batch> parts = training();
    const PulledRows rows(world, model, parts);
    with_weights(model, [&] {
      for (const Batch& part : parts) {
        PartContext context{.sample_ids = part.ids};
        context.discard_changes();
        const PartScope scope(context);
        const Batch batch = part.to(world.device());
        in_training.add(task.loss(task.forward(batch), batch));
        if (!has_statistics) continue;
        const nn::EvaluationMode mode(model);
        in_evaluation.add(task.loss(task.forward(batch), batch));
      }
    });
  }
  parallel.check_final_loss(mean_across(world, in_training));
  // A batch norm hides weights that have blown up until it uses its running statistics. But after a short run those are
  // unfinished even in a healthy model, so only a huge loss counts here.
  const double evaluated = mean_across(world, in_evaluation);
  if (!std::isfinite(evaluated) || evaluated > 1000) parallel.check_final_loss(evaluated);
}

}  // namespace paddle_dp::models
