#pragma once

#include <functional>

#include <paddle_dp/safetensors.h>
#include <paddle_dp/tracer.h>
#include <paddle_dp/trainer.h>

#include "models/job/command_line.h"
#include "models/job/flags.h"
#include "models/job/history.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {

/// How a model is trained unless the flags say otherwise. It lasts for `epochs` or for `steps`.
struct Recipe {
  std::string optimizer;
  double learning_rate = 0;
  int64_t batch = 0;
  std::optional<int64_t> epochs{}, steps{};
  std::optional<double> weight_decay{};
  double clip_norm = 0;
  std::string schedule = "constant";
};

/// What every train-* program does around its model and data: the common flags, joining the other ranks, initial and
/// saved weights, progress, curves, the trace and the report.
class Job {
 public:
  /// Parses the common flags besides those of `command_line`, runs `train`, and returns the exit status.
  /// A failure becomes one line on standard error, and reaches the other ranks. After SIGTERM and its checkpoint,
  /// `fit` and `continues` end the program with status 143.
  static int run(CommandLine& command_line, int argc, const char* const* argv, const std::function<void(Job&)>& train);

  const Communicator& world() const { return world_; }
  const Flags& flags() const { return flags_; }
  /// For the initial weights.
  Generator rng() const { return Generator(flags_.seed); }
  /// Prints a line, on rank 0 only.
  void say(std::string_view line) const;

  /// Takes from `recipe` whatever the flags leave open. Call it before anything below.
  void follow(const Recipe& recipe);

  /// The contents of `--init`, if it was given.
  const std::optional<Safetensors>& initial_weights() const { return initial_weights_; }
  /// Loads `--init` into the model, through `adapt` if given, and moves the model to this rank's device.
  void prepare(const nn::Module& model, const std::function<void(NamedTensors&)>& adapt = {});

  /// `steps_per_epoch` lets a schedule span a length given in epochs.
  Optimizer optimizer(const nn::Module& model, std::optional<int64_t> steps_per_epoch = {});
  DataLoaderOptions training_batches() const;
  DataLoaderOptions evaluation_batches() const;
  std::optional<DType> autocast() const;
  DataParallelOptions parallel_options() const;

  /// For a hand-written loop: says where it starts; whether the flags allow another step; and a note of each step.
  void begin(const DataParallel& parallel);
  bool continues(const DataParallel& parallel) const;
  void record(const DataParallel& parallel, const StepResult& step);

  /// For the other programs: a trainer that records its steps here, and the length to give its `fit`.
  Trainer trainer(const nn::Module& model, const Optimizer& optimizer, Task task);
  FitOptions length() const { return {flags_.epochs, flags_.steps}; }

  /// Collective. Prints the scores, and writes `--trace`, `--report` and `--save`. `saved` gives the metadata, and
  /// tensors to store in place of the model's state if it has any.
  void finish(const nn::Module& model, const DataParallel& parallel, const Scores& scores, Safetensors saved = {});

 private:
  Job(Flags flags, const Communicator& world);
  /// Collective.
  void finish_watching();
  void write_results(const nn::Module& model, Safetensors saved, const std::string& report) const;

  Flags flags_;
  Communicator world_;
  CheckpointOptions checkpoints_;
  std::optional<Safetensors> initial_weights_;
  std::optional<Optimizer> optimizer_;
  std::optional<int64_t> steps_per_epoch_;
  History history_;
  std::optional<Progress> progress_;
  std::optional<Curves> curves_;
  std::optional<Tracer> tracer_;
};

using paddle_dp::check_writable;

}  // namespace paddle_dp::models
