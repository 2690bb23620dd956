#pragma once

#include <functional>

#include <paddle_dp/programs/command_line.h>
#include <paddle_dp/programs/flags.h>
#include <paddle_dp/programs/history.h>
#include <paddle_dp/programs/outputs.h>
#include <paddle_dp/programs/starting_point.h>
#include <paddle_dp/safetensors.h>
#include <paddle_dp/tracer.h>
#include <paddle_dp/trainer.h>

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
  /// Adagrad's epsilon times the batch, because a rare id's gradient falls as the batch grows.
  std::optional<double> adagrad_epsilon_of_batch{};
  /// Whether a schedule that falls first rises, over a tenth of the run and at most 100 steps.
  bool warms_up = false;

  /// Makes these the defaults that `--help` shows.
  void show_in(CommandLine& command_line) const;
};

/// What every train-* program does around its model and data: the common flags, joining the other ranks, initial and
/// saved weights, progress, curves, the trace and the report.
class Job {
 public:
  using Paths = std::vector<std::filesystem::path>;
  using Metadata = decltype(Safetensors::metadata);

  /// Parses the common flags besides those of `command_line`, runs `train`, and returns the exit status.
  /// A failure becomes one line on standard error, and reaches the other ranks. After SIGTERM and its checkpoint,
  /// `fit` and `continues` end the program with status 143.
  /// If `serve` is given and returns true, it has done all that the flags ask, and there is no job.
  static int run(CommandLine& command_line, int argc, const char* const* argv, const std::function<void(Job&)>& train,
                 const std::function<bool(const Flags&)>& serve = {});

  const Communicator& world() const { return world_; }
  const Flags& flags() const { return flags_; }
  /// Whether the host has a core that no rank's threads use.
  bool has_spare_core() const;
  /// That of `--key-file`.
  const std::optional<EncryptionKey>& key() const { return checkpoints_.key; }
  /// The metadata of `prepare`, as `--save` writes it.
  Metadata saved_metadata() const;
  /// For the initial weights, which take no memory until the plan has been found to fit.
  Generator rng() const { return Generator(flags_.seed).deferred(); }
  /// Prints a line, on rank 0 only.
  void say(std::string_view line) const;

  /// Makes `--steps 0` the default.
  void take_no_steps_by_default();
  /// Takes from `recipe` whatever the flags leave open. Call it before anything below.
  void follow(const Recipe& recipe);

  /// Collective: whether rank 0, which alone writes files, has been given this output.
  bool first_rank_writes(const std::string& path) const;
  /// Collective: names the files that `flag` stands for. Throws if an output would replace one, but for `--save` in the
  /// place of `--init`.
  void spares(const std::string& flag, const Paths& files) const;
  /// Collective: the same, and it throws too if the ranks see different contents.
  void reads(const std::string& flag, const Paths& files) const;
  /// Collective: the same for the training data, which a resume must find unchanged too.
  void trains_on(const std::string& flag, const Paths& files);
  /// Collective: names something else that must be the same on all ranks and in a resume.
  void fix(const std::string& name, const std::string& value);
  void fix(const std::string& name, double value);
  /// For a program that fingerprints its data itself: whether anything will compare that, and the name to `fix` it by.
  bool compares_data() const;
  static constexpr const char* training_data = "the fingerprint of the training data";

  const StartingPoint& start() const { return start_; }
  /// Whether the job will train its weights, or restore them from a checkpoint.
  bool learns_or_resumes() const {
    return start_.is_restored || (flags_.steps != 0 && flags_.epochs != 0 && flags_.learning_rate != 0);
  }
  /// Whether the model should be frozen, so that it takes no memory for training: nothing will train it or show its
  /// plan.
  bool only_runs_model() const {
    return (flags_.steps == 0 || flags_.epochs == 0) && !start_.is_restored && !flags_.print_plan;
  }
  /// Whether the job has `--init` and `--export`, and neither data nor a length. It then takes no steps.
  bool only_exports() const { return only_exports_; }
  /// Those of `start`. A model follows their shapes and metadata.
  const std::optional<Safetensors>& initial_weights() const { return start_.weights; }
  /// Collective: loads `--init` into the model, through `adapt` if given, and moves the model to this rank's device.
  /// `metadata` is all that is needed to use the weights again, and goes with them into checkpoints and `--save`.
  void prepare(const nn::Module& model, Metadata metadata, const std::function<void(NamedTensors&)>& adapt = {});
  /// Collective: names files that go beside the weights if `--save` is a folder. Throws if one would replace an input,
  /// another output, or a file that belongs to no model.
  void saves_beside_weights(const std::vector<std::string>& names);
  /// Metadata that a resume needs and `--save` does not. Call it before `parallel_options` or `trainer`.
  void add_to_checkpoints(const std::string& key, std::string value) { checkpoints_.metadata[key] = std::move(value); }

  /// Counts activations into the memory that the plan needs, given how many numbers forward keeps for each sample.
  void expect_activations(int64_t of_sample, const Dataset& training);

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
  Trainer trainer(const nn::Module& model, const Optimizer& optimizer, Task task, std::vector<Callback> callbacks = {});
  FitOptions length() const { return {flags_.epochs, flags_.steps}; }
  /// On all ranks: makes `fit` end before its next step, as if it had reached its length.
  void end_training(const DataParallel& parallel);

  /// Calls `score` between two steps, and draws its result as a curve. Its time does not count as training.
  Scores score_midway(const DataParallel& parallel, const std::string& scored_on, const std::function<Scores()>& score);
  /// Adds a field to `--report`. The value is JSON.
  void add_to_report(const std::string& name, std::string value) { report_fields_[name] = std::move(value); }

  /// Collective, as soon as training has ended: throws if the final weights have blown up, which it tries on some steps
  /// of `training` if there is any, and otherwise writes `--save`. If given, `write` does that, on rank 0, inside
  /// `with_weights`. `before_writing` is called once the weights have passed, with or without `--save`.
  void save(const nn::Module& model, const DataParallel& parallel, const Task& task, const BatchSource& training,
            const std::function<void()>& write = {}, const std::function<void()>& before_writing = {});
  /// Collective. Prints the scores, which are of the "test" or the "training" data, and writes `--report` and
  /// `--trace`. `after_scores` is called between the two.
  void finish(const nn::Module& model, const DataParallel& parallel, const Scores& scores,
              const std::string& scored_on = "test", const std::function<void()>& after_scores = {});
  /// Collective, after `finish`. If `--export` is given, rank 0 calls `write` with it, inside `with_weights` and in
  /// evaluation mode.
  void export_model(const nn::Module& model, const std::function<void(const std::filesystem::path&)>& write) const;

 private:
  Job(Flags flags, const Communicator& world, const CommandLine& command_line);
  void plan_outputs(const std::map<std::string, std::string>& files);
  /// Collective.
  void finish_watching();

  Flags flags_;
  Communicator world_;
  CheckpointOptions checkpoints_;
  Outputs outputs_;  // Empty except on rank 0, which writes them.
  StartingPoint start_;
  Metadata metadata_;
  std::optional<Optimizer> optimizer_;
  std::optional<int64_t> steps_per_epoch_;
  int64_t activation_bytes_ = 0;
  bool warms_up_ = false, has_ended_training_ = false, only_exports_ = false;
  History history_;
  std::map<std::string, std::string> report_fields_;
  std::optional<Progress> progress_;
  std::optional<Curves> curves_;
  std::optional<Tracer> tracer_;
};

}  // namespace paddle_dp::models
