#include "models/job/job.h"

#include <climits>
#include <cmath>
#include <csignal>
#include <iostream>
#include <thread>

#include "models/job/report.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"
#include "runtime/core/format.h"

namespace paddle_dp::models {
namespace {

Device device_named(const std::string& name) {
  if (name == "auto") return choose_device();
  if (name == "cpu") return cpu;
  return choose_device(name == "gpu" ? DeviceKind::gpu : DeviceKind::xpu);
}

Optimizer optimizer_named(const Flags& flags, const std::vector<Variable>& parameters) {
  const std::string& name = flags.optimizer;
  const double rate = *flags.learning_rate;
  const double decay = flags.weight_decay.value_or(0);
  if (name == "sgd") return Sgd(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "momentum") return Momentum(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "adagrad") return Adagrad(parameters, {.learning_rate = rate, .weight_decay = decay});
  if (name == "decayed-adagrad") return DecayedAdagrad(parameters, {.learning_rate = rate, .weight_decay = decay});
  const AdamOptions options{.learning_rate = rate, .weight_decay = flags.weight_decay, .lazy = name == "lazy-adam"};
  return name == "adamw" ? Optimizer(AdamW(parameters, options)) : Adam(parameters, options);
}

// A folder holds its weights under the name that Hugging Face's libraries use.
std::filesystem::path weights_file(const std::filesystem::path& path) {
  return is_directory(path) ? path / "model.safetensors" : path;
}

std::string describe(const Scores& scores) {
  std::string line;
  for (const auto& [name, value] : scores) {
    if (name == "evaluated") continue;
    line +=
        fmt::format("{}{} {}", line.empty() ? "" : ", ", name,
                    std::isnan(value) ? "undefined"
                                      : fmt::format("{:.{}f}", value, value > 1 && value == std::floor(value) ? 0 : 4));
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

int logical_shards(const Flags& flags) {
  require(flags.reproducible || !flags.shards, "--shards needs --reproducible");
  require(flags.shards <= INT_MAX, "--shards is too large");
  return flags.reproducible ? static_cast<int>(flags.shards.value_or(4)) : 0;
}

Compression compression_of(const Flags& flags) {
  require(flags.compress == "off" || !flags.reproducible,
          "--reproducible refuses --compress, because what compression loses depends on the number of ranks");
  require(flags.compress == "dgc" || (!flags.dgc_sparsity && !flags.dgc_begin && !flags.dgc_ramp),
          "--dgc-sparsity, --dgc-begin and --dgc-ramp need --compress dgc");
  if (flags.compress == "off") return {};
  if (flags.compress != "dgc") return {flags.compress == "fp16" ? float16 : bfloat16};
  DgcOptions dgc{.begin_step = flags.dgc_begin.value_or(0)};
  dgc.ramp_steps = flags.dgc_ramp.value_or(dgc.ramp_steps);
  const double last = flags.dgc_sparsity.value_or(dgc.sparsity.back());
  std::erase_if(dgc.sparsity, [&](double stage) { return stage >= last; });
  dgc.sparsity.push_back(last);
  return {.dgc = dgc};
}

CheckpointOptions checkpoint_options(const Flags& flags) {
  require(!flags.checkpoint_dir.empty() || (!flags.checkpoint_every && !flags.checkpoint_keep),
          "--checkpoint-every and --checkpoint-keep need --checkpoint-dir");
  CheckpointOptions options{.folder = flags.checkpoint_dir, .on_signals = true, .continue_from = flags.continue_from};
  options.every = flags.checkpoint_every.value_or(options.every);
  options.keep = flags.checkpoint_keep.value_or(options.keep);
  if (!flags.key_file.empty()) options.key = EncryptionKey::load(flags.key_file);
  return options;
}

}  // namespace

int Job::run(CommandLine& command_line, int argc, const char* const* argv, const std::function<void(Job&)>& train) {
  std::optional<Communicator> world;
  try {
    Flags flags;
    flags.add_to(command_line);
    if (!command_line.parse(argc, argv)) return 0;
    if (!flags.checkpoint_dir.empty()) std::signal(SIGUSR1, SIG_IGN);  // Until there is something to save.
    world = Communicator::from_environment({.device = device_named(flags.device)});
    Job job(std::move(flags), *world);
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

Job::Job(Flags flags, const Communicator& world)
    : flags_(std::move(flags)), world_(world), checkpoints_(checkpoint_options(flags_)) {
  // Ranks that nobody has bound to cores must still not all take the whole host.
  const int cores = static_cast<int>(std::thread::hardware_concurrency());
  constexpr int64_t most_threads = 1024;
  const int64_t threads = flags_.threads.value_or(std::clamp(cores / world.local_size(), 1, cpu_threads()));
  require(threads <= most_threads, "--threads is {}, and the limit is {}", threads, most_threads);
  set_cpu_threads(static_cast<int>(threads));
  if (world.rank() == 0) {
    if (flags_.save.ends_with('/')) std::filesystem::create_directories(flags_.save);
    check_writable(weights_file(flags_.save));
    check_writable(flags_.report);
    check_writable(flags_.trace);
  }
  require(!flags_.tensorboard.empty() || !flags_.tensorboard_every, "--tensorboard-every needs --tensorboard");
  if (!flags_.tensorboard.empty())
    curves_.emplace(world, flags_.tensorboard, CurveOptions{flags_.tensorboard_every.value_or(1)});
  if (!flags_.init.empty()) initial_weights_ = load_safetensors(weights_file(flags_.init), checkpoints_.key);
  say(fmt::format("{} rank(s) on {}, {} thread(s) each, back end {}", world.size(), to_string(world.device().kind),
                  threads, world.backend()));
}

void Job::say(std::string_view line) const {
  if (world_.rank() == 0) std::cout << line << std::endl;
}

void Job::follow(const Recipe& recipe) {
  if (!flags_.epochs && !flags_.steps) std::tie(flags_.epochs, flags_.steps) = std::tie(recipe.epochs, recipe.steps);
  if (!flags_.batch) flags_.batch = recipe.batch;
  if (flags_.optimizer.empty()) flags_.optimizer = recipe.optimizer;
  if (!flags_.learning_rate) flags_.learning_rate = recipe.learning_rate;
  if (!flags_.weight_decay) flags_.weight_decay = recipe.weight_decay;
  if (!flags_.clip_norm) flags_.clip_norm = recipe.clip_norm;
  if (flags_.schedule.empty()) flags_.schedule = recipe.schedule;
}

void Job::prepare(const nn::Module& model, const std::function<void(NamedTensors&)>& adapt) {
  try {
    if (initial_weights_ && adapt) adapt(initial_weights_->tensors);
    if (initial_weights_) model.load_state(std::exchange(initial_weights_->tensors, {}));
  } catch (const InvalidArgument& error) {
    fail<FileError>("{}: {}", flags_.init, error.what());
  }
  model.to(world_.device());
}

Optimizer Job::optimizer(const nn::Module& model, std::optional<int64_t> steps_per_epoch) {
  checkpoints_.settings = {{"--batch", std::to_string(*flags_.batch)},
                           {"--seed", std::to_string(flags_.seed)},
                           {"--no-shuffle", flags_.no_shuffle ? "on" : "off"}};
  if (steps_per_epoch) checkpoints_.settings["the number of steps in an epoch"] = std::to_string(*steps_per_epoch);
  Optimizer optimizer = optimizer_named(flags_, model.parameters());
  optimizer.set_clipping({.global_norm = *flags_.clip_norm});
  int64_t steps = flags_.steps.value_or(INT64_MAX);
  if (flags_.epochs && steps_per_epoch > 0 && *flags_.epochs <= steps / *steps_per_epoch)
    steps = *flags_.epochs * *steps_per_epoch;
  const bool constant = flags_.schedule == "constant";
  require(constant || steps < INT64_MAX, "--schedule {} needs --steps, because an epoch's length is not known",
          flags_.schedule);
  const auto schedule = flags_.schedule == "cosine" ? cosine_schedule : linear_schedule;
  optimizer.set_schedule(schedule(std::max(steps, flags_.warmup), flags_.warmup, constant ? 1 : 0));
  optimizer_ = optimizer;
  steps_per_epoch_ = steps_per_epoch;
  return optimizer;
}

DataLoaderOptions Job::training_batches() const {
  // The seed is turned round, so that the data's order and the initial weights draw on different numbers.
  return {*flags_.batch,
          flags_.accumulate,
          !flags_.no_shuffle,
          ~static_cast<uint64_t>(flags_.seed),
          /*discard_remainder=*/false,
          /*prefetch=*/world_.device().is_cpu() ? 0 : 2,
          logical_shards(flags_)};
}

DataLoaderOptions Job::evaluation_batches() const {
  DataLoaderOptions options = training_batches();
  options.shuffle = false;
  options.shards = 0;
  return options;
}

std::optional<DType> Job::autocast() const {
  if (flags_.amp == "off") return std::nullopt;
  return flags_.amp == "fp16" ? float16 : bfloat16;
}

DataParallelOptions Job::parallel_options() const {
  DataParallelOptions options{.checkpoints = checkpoints_, .shards = logical_shards(flags_)};
  options.sharded_update = !flags_.no_sharded_update;
  options.compression = compression_of(flags_);
  if (autocast() == float16) options.scaler = LossScaler();
  if (flags_.loss_scale) options.scaler = LossScaler({.initial_scale = *flags_.loss_scale});
  return options;
}

void Job::begin(const DataParallel& parallel) {
  if (!parallel.resumed_from().empty())
    say(fmt::format("resuming from {} at step {}", parallel.resumed_from().string(), parallel.steps_taken()));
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

Trainer Job::trainer(const nn::Module& model, const Optimizer& optimizer, Task task) {
  const Callback records{
      .after_step = [this](const Trainer& trainer, const StepResult& step) { record(trainer.parallel(), step); },
      .after_fit = [](const Trainer& trainer) { end_if_stopped(trainer.parallel()); }};
  Trainer trainer{world_, model, optimizer, std::move(task), {autocast(), parallel_options(), {records}}};
  begin(trainer.parallel());
  return trainer;
}

void Job::finish_watching() {
  if (progress_) progress_->finish();
  if (tracer_) say(to_string(tracer_->finish()));
}

void Job::finish(const nn::Module& model, const DataParallel& parallel, const Scores& scores, Safetensors saved) {
  if (progress_) progress_->finish();
  if (curves_) curves_->add(parallel.steps_taken(), "test", scores);
  const std::string report = make_report(world_, model, parallel, history_, scores);
  if (!history_.losses().empty())
    say(fmt::format("{} steps ({} skipped), median {:.2f} ms a step", parallel.steps_taken(), parallel.steps_skipped(),
                    history_.median_step_ms()));
  if (scores.contains("evaluated"))
    say(fmt::format("test {} on {:.0f} samples", describe(scores), scores.at("evaluated")));
  if (world_.rank() == 0) write_results(model, std::move(saved), report);
  finish_watching();  // Last, as nothing else should be lost if it fails.
}

void Job::write_results(const nn::Module& model, Safetensors saved, const std::string& report) const {
  if (saved.tensors.empty()) saved.tensors = model.state();
  saved.metadata["format"] = "pt";  // Tells other readers that the shapes are PyTorch's.
  if (!flags_.save.empty()) save_safetensors(weights_file(flags_.save), saved, checkpoints_.key);
  if (const std::filesystem::path folder = flags_.save; is_directory(folder) && saved.metadata.contains("config")) {
    replace_file(folder / "config.json", saved.metadata.at("config"));
  }
  if (!flags_.report.empty()) replace_file(flags_.report, report);
}

}  // namespace paddle_dp::models
