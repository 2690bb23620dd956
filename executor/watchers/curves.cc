#include <paddle_dp/curves.h>

#include "executor/watchers/event_file.h"
#include "executor/watchers/pace.h"
#include "runtime/base/check.h"

namespace paddle_dp {

struct Curves::Writer {
  EventFile file;
  int64_t every;
  Pace pace{};
};

Curves::Curves(const Communicator& world, const std::filesystem::path& folder, const CurveOptions& options) {
  require(options.every > 0, "Curves: a point needs at least one step, not {}", options.every);
  if (world.rank() == 0) writer_ = std::make_unique<Writer>(Writer{EventFile(folder), options.every});
}

Curves::~Curves() = default;

void Curves::record(const DataParallel& parallel, const Optimizer& optimizer, const StepResult& step) {
  if (!writer_) return;
  const int64_t number = parallel.steps_taken();
  Pace& pace = writer_->pace;
  writer_->file.start_at(number);
  pace.add(step);
  if (number % writer_->every != 0) return;
  Scores point{{"loss", pace.loss()},
               {"samples_per_second", pace.samples_per_second()},
               {"loss_scale", step.loss_scale},
               {"learning_rate", optimizer.learning_rate()}};
  if (step.gradient_norm) point["gradient_norm"] = *step.gradient_norm;
  writer_->file.add(number, "train", point);
  pace.restart();
}

void Curves::add(int64_t steps_taken, std::string_view section, const Scores& scores) {
  if (!writer_) return;
  writer_->file.start_at(steps_taken + 1);
  writer_->file.add(steps_taken, section, scores);
}

}  // namespace paddle_dp
