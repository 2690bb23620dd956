#include <paddle_dp/curves.h>

#include "executor/watchers/event_file.h"
#include "executor/watchers/pace.h"
#include "runtime/base/check.h"

namespace paddle_dp {

struct Curves::Writer {
  EventFile file;
  int64_t every;
  Pace pace{};
  int64_t last_step = 0;
  Scores last_values{};

  void write_resize(const Resize& resize) {
    file.add(resize.step + 1, "resizes",
             {{"world_size", resize.world_size}, {"lost_steps", resize.lost_steps}, {"stall_s", resize.stall_seconds}});
    file.add_text(resize.step + 1, "resizes/cause", resize.cause);
  }

  void write_point() {
    last_values["loss"] = pace.loss();
    last_values["samples_per_second"] = pace.samples_per_second();
    file.add(last_step, "train", last_values);
    pace.restart();
  }
};

Curves::Curves(const Communicator& world, const std::filesystem::path& folder, const CurveOptions& options) {
  require(options.every > 0, "Curves: a point needs at least one step, not {}", options.every);
  if (world.rank() == 0) writer_ = std::make_unique<Writer>(Writer{EventFile(folder), options.every});
}

Curves::~Curves() {
  if (writer_ && writer_->pace.steps() > 0) writer_->write_point();
}

void Curves::record(const DataParallel& parallel, const Optimizer& optimizer, const StepResult& step) {
  if (!writer_) return;
  Writer& writer = *writer_;
  const bool is_first = std::exchange(writer.last_step, parallel.steps_taken()) == 0;
  writer.file.start_at(writer.last_step);
  if (is_first && !parallel.resizes().empty()) writer.write_resize(parallel.resizes().back());
  writer.pace.add(step);
  writer.last_values = {{"loss_scale", step.loss_scale}, {"learning_rate", optimizer.learning_rate()}};
  if (step.gradient_norm) writer.last_values["gradient_norm"] = *step.gradient_norm;
  for (const auto& [name, mean] : step.terms) {
    if (mean.count > 0) writer.last_values["loss_" + name] = mean.value();
  }
  if (writer.last_step % writer.every == 0) writer.write_point();
}

void Curves::add(int64_t steps_taken, std::string_view section, const Scores& scores) {
  if (!writer_) return;
  writer_->file.start_at(steps_taken + 1);
  writer_->file.add(steps_taken, section, scores);
}

}  // namespace paddle_dp
