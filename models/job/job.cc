#include <cmath>
#include <csignal>
#include <iostream>
#include <thread>

#include <paddle_dp/model_file.h>
#include <paddle_dp/programs/fingerprint.h>
#include <paddle_dp/programs/job.h>

#include "executor/state/agreement.h"
#include "executor/table/keyed_rows.h"
#include "models/job/report.h"
#include "models/job/training_options.h"
#include "runtime/base/cgroup.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/base/module.h"
#include "runtime/base/settings.h"
#include "runtime/core/format.h"
#include "runtime/core/safetensors_folder.h"

namespace paddle_dp::models {
namespace {

Device device_named(const std::string& name) {
  if (name == "auto") return choose_device();
  if (name == "cpu") return cpu;
  return choose_device(name == "gpu" ? DeviceKind::gpu : DeviceKind::xpu);
}

int cores_of_host() { return cgroup_limits().usable_cores(static_cast<int>(std::thread::hardware_concurrency())); }

std::string describe(const Scores& scores) {
  std::string line;
  for (const auto& [name, value] : scores) {
    if (name == "evaluated") continue;
    const bool is_count = name.ends_with("size") || name == "groups" || (value > 1 && value == std::floor(value));
    line += fmt::format("{}{} {}", line.empty() ? "" : ", ", name,
                        std::isnan(value) ? "undefined" : fmt::format("{:.{}f}", value, is_count ? 0 : 4));
  }
  return line;
}

// Ends a program that SIGTERM has stopped. All ranks throw it at once, and it is no failure to tell the others of.
struct Stopped {
  int64_t step;
};

void end_if_stopped(const DataParallel& parallel) {
  if (parallel.was_stopped()) throw Stopped{parallel.steps_taken()};
}

}  // namespace

void Recipe::show_in(CommandLine& command_line) const {
  command_line.flag("--epochs").by_default(epochs ? fmt::format("{}, or no limit with --steps", *epochs) : "no limit");
  command_line.flag("--steps").by_default(steps ? fmt::format("{}, or no limit with --epochs", *steps) : "no limit");
  command_line.flag("--batch").by_default(batch);
  command_line.flag("--optimizer").by_default(optimizer);
  command_line.flag("--lr").by_default(fmt::to_string(learning_rate));
  command_line.flag("--weight-decay")
      .by_default(weight_decay ? fmt::to_string(*weight_decay) : "0.01 for adamw and lamb, else 0");
  command_line.flag("--clip-norm").by_default(fmt::to_string(clip_norm));
  command_line.flag("--schedule").by_default(schedule);
}

int Job::run(CommandLine& command_line, int argc, const char* const* argv, const std::function<void(Job&)>& train,
             const std::function<bool(const Flags&)>& serve) {
  std::optional<Communicator> world;
  try {
    Flags flags;
    flags.add_to(command_line);
    if (!command_line.parse(argc, argv) || (serve && serve(flags))) return 0;
    if (!flags.checkpoint_dir.empty()) std::signal(SIGUSR1, SIG_IGN);  // Until there is something to save.
    world = Communicator::from_environment({.device = device_named(flags.device)});
    require_same_on_all_ranks(*world, command_line.shared_values());
    Job job(flags, *world, command_line);  // A copy, as `command_line` still reads them.
    try {
      train(job);
    } catch (const Stopped& stopped) {
      job.finish_watching();
      job.say(fmt::format("stopped after saving step {}", stopped.step));
      return 128 + SIGTERM;
    }
    return 0;
  } catch (const std::exception& error) {
    std::cerr << fmt::format("{}: {}\n", std::filesystem::path(argv[0]).filename().string(), error.what());
    if (world) world->abort(error.what());
    return 1;
  }
}

Job::Job(Flags flags, const Communicator& world, const CommandLine& command_line)
    : flags_(std::move(flags)), world_(world), checkpoints_(checkpoints_for(flags_)) {
  // Ranks that nobody has bound to cores must still not all take the whole host.
  constexpr int64_t most_threads = 1024;
  const int64_t threads = flags_.threads.value_or(std::clamp(cores_of_host() / world.local_size(), 1, cpu_threads()));
  require(threads <= most_threads, "--threads is {}, and the limit is {}", threads, most_threads);
  set_cpu_threads(static_cast<int>(threads));
  all_or_none(world, [&] {
    if (world.rank() == 0) plan_outputs(command_line.outputs());
  });
  require(settings().first_step_file.empty() || !flags_.checkpoint_dir.empty(),
          "--requeue_before needs --checkpoint-dir");
  require(!flags_.tensorboard.empty() || !flags_.tensorboard_every, "--tensorboard-every needs --tensorboard");
  if (!flags_.tensorboard.empty())
    curves_.emplace(world, flags_.tensorboard, CurveOptions{flags_.tensorboard_every.value_or(1)});
  start_ = StartingPoint::find(world, flags_, checkpoints_.key);
  const bool names_data = command_line.has_input("--data") || command_line.has_input("--tokens");
  if (!names_data && start_.weights && !start_.is_restored && first_rank_writes(flags_.export_to)) {
    take_no_steps_by_default();
    only_exports_ = only_runs_model();
  }
  const std::string precision = settle_precision(flags_, world, start_, checkpoints_);
  say(fmt::format("{} rank(s) on {}, {} thread(s) each, back end {}{}", world.size(), to_string(world.device().kind),
                  threads, world.backend(), precision));
}

void Job::plan_outputs(const std::map<std::string, std::string>& files) {
  require(flags_.export_to.empty() || has_module("onnx"), "--export needs ONNX's library, which this build lacks");
  outputs_.add_folder("--checkpoint-dir", flags_.checkpoint_dir);
  outputs_.add_folder("--tensorboard", flags_.tensorboard);
  if (flags_.save.ends_with('/')) std::filesystem::create_directories(flags_.save);
  std::error_code refused_later;
  if (!flags_.checkpoint_dir.empty() && !flags_.save.empty() &&
      resolved(flags_.save).parent_path() == resolved(flags_.checkpoint_dir))
    std::filesystem::create_directories(flags_.checkpoint_dir, refused_later);
  for (const auto& [flag, path] : files)
    outputs_.add_file(flag, flag == "--save" ? weights_file(path) : std::filesystem::path(path));
  const std::filesystem::path init = weights_file(flags_.init);
  outputs_.spare("--init", std::array{init, init.parent_path() / "config.json"}, "--save");
  if (std::filesystem::is_directory(flags_.init)) outputs_.spare("--init", files_of_weights(flags_.init), "--save");
  outputs_.spare("--key-file", std::array{std::filesystem::path(flags_.key_file)});
  for (const auto& [flag, path] : files)
    require_same_kind_as_before(flag, flag == "--save" ? weights_file(path) : std::filesystem::path(path), key());
}

bool Job::has_spare_core() const { return cores_of_host() > world_.local_size() * cpu_threads(); }

bool Job::first_rank_writes(const std::string& path) const {
  return number_of_each_rank(world_, path.empty() ? 0 : 1)[0] != 0;
}

void Job::spares(const std::string& flag, const Paths& files) const {
  all_or_none(world_, [&] { outputs_.spare(flag, files, flag == "--init" ? "--save" : ""); });
}

void Job::reads(const std::string& flag, const Paths& files) const {
  spares(flag, files);
  if (world_.size() > 1)
    require_same_on_all_ranks(world_, {{"the fingerprint of " + flag, fingerprint_of_files(files)}});
}

void Job::trains_on(const std::string& flag, const Paths& files) {
  spares(flag, files);
  if (compares_data()) fix(training_data, fingerprint_of_files(files));
}

bool Job::compares_data() const {
  return world_.size() > 1 || !flags_.checkpoint_dir.empty() || !settings().restart_memory.empty();
}

void Job::fix(const std::string& name, const std::string& value) {
  require_same_on_all_ranks(world_, {{name, value}});
  checkpoints_.settings[name] = value;
}

void Job::fix(const std::string& name, double value) { fix(name, fmt::to_string(value)); }

void Job::say(std::string_view line) const {
  if (world_.rank() == 0) std::cout << line << std::endl;
}

void Job::take_no_steps_by_default() {
  if (!flags_.epochs && !flags_.steps) flags_.steps = 0;
}

void Job::follow(const Recipe& recipe) {
  if (!flags_.epochs && !flags_.steps) std::tie(flags_.epochs, flags_.steps) = std::tie(recipe.epochs, recipe.steps);
  if (!flags_.batch) flags_.batch = recipe.batch;
  if (flags_.optimizer.empty()) flags_.optimizer = recipe.optimizer;
  if (!flags_.learning_rate) flags_.learning_rate = recipe.learning_rate;
  if (!flags_.weight_decay) flags_.weight_decay = recipe.weight_decay;
  if (!flags_.clip_norm) flags_.clip_norm = recipe.clip_norm;
  if (!flags_.adagrad_epsilon && recipe.adagrad_epsilon_of_batch)
    flags_.adagrad_epsilon = *recipe.adagrad_epsilon_of_batch / static_cast<double>(*flags_.batch);
  if (flags_.schedule.empty()) flags_.schedule = recipe.schedule;
  warms_up_ = recipe.warms_up;
}

void Job::prepare(const nn::Module& model, Metadata metadata, const std::function<void(NamedTensors&)>& adapt) {
  NamedTensors tensors = start_.weights ? std::exchange(start_.weights->tensors, {}) : NamedTensors{};
  try {
    if (start_.weights && !start_.is_restored && !keyed_tables_of(model).empty()) {
      const std::filesystem::path file = weights_file(start_.source);
      load_model(world_, model, exists(file) ? file : std::filesystem::path(start_.source), key());
    } else if (start_.weights && !start_.is_restored) {
      if (adapt) adapt(tensors);
      model.load_state(tensors);
    }
  } catch (const InvalidArgument& error) {
    fail<FileError>("{}: {}", start_.source, error.what());
  }
  model.to(world_.device());
  metadata_ = std::move(metadata);
  checkpoints_.metadata.insert(metadata_.begin(), metadata_.end());
  checkpoints_.metadata[StartingPoint::origin_key] = start_.origin;
  all_or_none(world_, [&] {
    if (world_.rank() == 0 && !flags_.save.empty()) require_replaceable_by_model(weights_file(flags_.save));
  });
}

void Job::saves_beside_weights(const std::vector<std::string>& names) {
  all_or_none(world_, [&] {
    const std::filesystem::path folder = flags_.save;
    if (world_.rank() != 0 || !is_directory(folder)) return;
    for (const std::string& name : names) {
      outputs_.add_file("--save", folder / name);
      require(!exists(folder / name) || !files_of_weights(folder).empty(),
              "--save would replace {}, which has no model.safetensors beside it; name another folder",
              (folder / name).string());
    }
  });
}

Optimizer Job::optimizer(const nn::Module& model, std::optional<int64_t> steps_per_epoch) {
  checkpoints_.settings.insert({{"--batch", std::to_string(*flags_.batch)},
                                {"--seed", std::to_string(flags_.seed)},
                                {"--no-shuffle", flags_.no_shuffle ? "on" : "off"}});
  if (steps_per_epoch) checkpoints_.settings["the number of steps in an epoch"] = std::to_string(*steps_per_epoch);
  steps_per_epoch_ = steps_per_epoch;
  return optimizer_.emplace(optimizer_for(flags_, model.parameters(), steps_per_epoch, warms_up_));
}

DataLoaderOptions Job::training_batches() const { return batches_for(flags_, world_.device()); }

DataLoaderOptions Job::evaluation_batches() const {
  DataLoaderOptions options = training_batches();
  options.shuffle = false;
  options.shards = 0;
  return options;
}

std::optional<DType> Job::autocast() const { return autocast_for(flags_); }

DataParallelOptions Job::parallel_options() const {
  DataParallelOptions options = parallel_options_for(flags_, checkpoints_);
  options.activation_bytes = activation_bytes_;
  return options;
}

void Job::expect_activations(int64_t of_sample, const Dataset& training) {
  const DataLoaderOptions batches = training_batches();
  const int64_t samples =
      std::min(*flags_.batch, training.size()) / flags_.accumulate / std::max(batches.shards, world_.size());
  const double bytes = static_cast<double>(std::max<int64_t>(samples, 1)) *
                       static_cast<double>(of_sample * size_of(autocast().value_or(float32)));
  if (!only_runs_model()) activation_bytes_ = static_cast<int64_t>(std::min(bytes, 0x1p60));
}

void Job::begin(const DataParallel& parallel) {
  const auto require_not_past = [&](const char* flag, std::optional<int64_t> limit, int64_t done) {
    require(limit.value_or(0) == 0 || done <= *limit,
            "{}: has trained for longer than {} {} already; raise that to go on, or name a new --checkpoint-dir",
            parallel.resumed_from().string(), flag, limit.value_or(0));
  };
  require_not_past("--steps", flags_.steps, parallel.steps_taken());
  require_not_past("--epochs", flags_.epochs, parallel.position().epoch);
  if (flags_.print_plan) say(parallel.plan());
  if (!parallel.resumed_from().empty())
    say(fmt::format("resuming from {} at step {}", parallel.resumed_from().string(), parallel.steps_taken()));
  history_.add_earlier(parallel.earlier_steps());
  progress_.emplace(world_, RunLength{flags_.epochs, flags_.steps, steps_per_epoch_});
  if (!flags_.trace.empty()) tracer_.emplace(world_, flags_.trace);
}

void Job::record(const DataParallel& parallel, const StepResult& step) {
  history_.record(step);
  if (progress_) progress_->record(parallel, step);
  if (curves_ && optimizer_) curves_->record(parallel, *optimizer_, step);
}

bool Job::continues(const DataParallel& parallel) const {
  end_if_stopped(parallel);
  return parallel.position().epoch < flags_.epochs.value_or(INT64_MAX) &&
         parallel.steps_taken() < flags_.steps.value_or(INT64_MAX);
}

Trainer Job::trainer(const nn::Module& model, const Optimizer& optimizer, Task task, std::vector<Callback> callbacks) {
  const Callback records{
      .after_step = [this](const Trainer& trainer, const StepResult& step) { record(trainer.parallel(), step); },
      .after_fit =
          [this](const Trainer& trainer) {
            if (!has_ended_training_) end_if_stopped(trainer.parallel());
          }};
  callbacks.insert(callbacks.begin(), records);
  Trainer trainer{world_, model, optimizer, std::move(task), {autocast(), parallel_options(), std::move(callbacks)}};
  begin(trainer.parallel());
  return trainer;
}

void Job::end_training(const DataParallel& parallel) {
  has_ended_training_ = true;
  parallel.request_stop();
}

Scores Job::score_midway(const DataParallel& parallel, const std::string& scored_on,
                         const std::function<Scores()>& score) {
  const auto start = History::Clock::now();
  Scores scores = score();
  history_.leave_out(History::Clock::now() - start);
  if (curves_) curves_->add(parallel.steps_taken(), scored_on, scores);
  return scores;
}

void Job::finish_watching() {
  if (progress_) progress_->finish();
  if (tracer_) say(to_string(tracer_->finish()));
}

void Job::finish(const nn::Module& model, const DataParallel& parallel, const Scores& scores,
                 const std::string& scored_on, const std::function<void()>& after_scores) {
  if (curves_) curves_->add(parallel.steps_taken(), scored_on, scores);
  if (!history_.losses().empty())
    say(fmt::format("{} steps ({} skipped), median {:.2f} ms a step", parallel.steps_taken(), parallel.steps_skipped(),
                    history_.median_step_ms()));
  if (flags_.print_plan && flags_.capture == "on") {
    const std::string plan = parallel.plan();
    say(plan.substr(plan.rfind('\n') + 1));
  }
  if (scores.contains("evaluated"))
    say(fmt::format("{} {} on {:.0f} samples", scored_on, describe(scores), scores.at("evaluated")));
  if (after_scores) after_scores();
  const std::string report = make_report(world_, model, parallel, history_, scores, scored_on, report_fields_);
  if (world_.rank() == 0 && !flags_.report.empty()) replace_file(flags_.report, report);
  finish_watching();  // Last, as nothing else should be lost if it fails.
}

}  // namespace paddle_dp::models
