#include <chrono>
#include <set>

#include <paddle_dp/programs/ctr/click_data.h>

#include "executor/state/agreement.h"
#include "executor/table/export_file.h"
#include "models/ctr/job/card_choice.h"
#include "models/ctr/job/holdout.h"
#include "models/ctr/job/log_summary.h"
#include "models/ctr/job/pipes.h"
#include "models/ctr/job/planted_log.h"
#include "runtime/base/check.h"
#include "runtime/base/environment.h"
#include "runtime/base/restart_memory.h"

namespace paddle_dp::models {
namespace {

constexpr const char* trained_on_key = "trained_on";

// With a tiny epsilon, Adagrad's first update of a weight is the whole rate whatever its gradient. For an id that comes
// once, that is noise, and it turns a difference in rounding into one of a whole step.
Recipe recipe_for(const ModelCard& card) {
  Recipe recipe = click_recipe();
  if (card.is_keyed()) recipe.adagrad_epsilon_of_batch = 0.01;
  return recipe;
}

std::string last_trained_on(const Job& job, const ClickFlags& flags) {
  if (!job.initial_weights()) return "";
  ModelCard::Metadata metadata = job.initial_weights()->metadata;
  all_or_none(job.world(), [&] {
    if (!flags.deltas.empty() && !job.start().is_restored)
      metadata = ExportFile(flags.deltas.back(), job.key()).metadata();
  });
  return metadata[trained_on_key];
}

ClickFiles find_files(Job& job, const ClickFlags& flags) {
  ClickFiles files = ClickFiles::find(flags.data, flags.test, flags.predict, flags.feed);
  if (!files.skipped.empty())
    job.say(fmt::format("skipped {} file(s) that are not data, such as {}", files.skipped.size(),
                        files.skipped[0].string()));
  job.spares("--data", files.data);
  job.spares("--test", files.test);
  job.spares("--predict", files.predict);
  job.reads("--feed", files.feed);
  const auto given = [](const auto& value) { return value.empty() ? "not given" : "given"; };
  require_same_on_all_ranks(
      job.world(), {{"--data", given(files.data)}, {"--test", given(files.test)}, {"--predict", given(files.predict)}});
  job.fix("--encoding", flags.encoding.empty() ? "not given" : flags.encoding);
  job.fix("--decimal", flags.columns.decimal.empty() ? "not given" : flags.columns.decimal);
  job.fix("--shuffle-buffer", std::to_string(flags.shuffle_buffer));
  return files;
}

bool are_all_among(const ClickFiles::Paths& some, const ClickFiles::Paths& others) {
  std::set<std::filesystem::path> known;
  std::ranges::transform(others, std::inserter(known, known.end()), resolved);
  return !some.empty() && std::ranges::all_of(some, [&](const auto& path) { return known.contains(resolved(path)); });
}

LogInput open_training(Job& job, const ClickFlags& flags, const ClickFiles::Paths& paths) {
  // A resume checks what the pipe gives. Without a checkpoint, nothing would notice that its start has gone.
  const bool is_restart = count_variable(current_environment(), "TORCHELASTIC_RESTART_COUNT") > 0;
  for (const std::filesystem::path& path : paths) {
    require<FileError>(
        !is_restart || !is_pipe(path) || (job.start().resumes && path != standard_input),
        "{}: the ranks have been restarted, and this pipe has been read in part; run the whole command again, or "
        "give files and --pipe-command",
        path.native());
  }
  LogInput input = LogInput::open(job.world(), paths, flags, job.flags().reproducible || is_in_elastic_job());
  require<FileError>(input.sets > 0, "{}: gives nothing{}", paths[0].native(),
                     flags.pipe_command.empty() ? "" : " through --pipe-command");
  job.fix(Job::training_data, input.fingerprint);
  if (input.is_piped)
    job.say(fmt::format("--data is read once, by {} rank(s), and shuffled only within --shuffle-buffer", input.sets));
  if (!input.is_piped && input.sets > 1)
    job.say(fmt::format("the ranks see {} different sets of --data files, and train on all", input.sets));
  if (input.sets <= 1) return input;
  job.say("the order of the samples, and so the result, follows how the log is split among the ranks");
  require(!job.flags().reproducible,
          "--reproducible needs an order of the samples that does not depend on the hosts; give all the same --data");
  return input;
}

BatchSource source_of(const std::shared_ptr<PipeStream>& stream, const Encoding& encoding) {
  return [stream, encoding] { return stream->next(encoding); };
}

// Collective: all the samples of `input`, in order.
BatchSource in_order(const Job& job, LogInput input, const ModelCard& card, Labels labels) {
  const DataLoaderOptions batches = job.evaluation_batches();
  if (input.is_piped)
    return source_of(std::make_shared<PipeStream>(job.world(), std::move(input), card.schema, labels, batches, 1),
                     card.encoding);
  return ClickStream(ClickLog::survey(job.world(), input, card.schema, labels), card.encoding, batches, {}).epoch(0);
}

void read_pipes(Job& job, const ClickFlags& flags, LogInput input, ClickData& data) {
  require(job.flags().epochs.value_or(1) <= 1, "--epochs is {}, but a pipe is read only once",
          job.flags().epochs.value_or(1));
  Recipe recipe = recipe_for(data.card);
  recipe.epochs = 1;
  job.follow(recipe);
  LogSummary summary(data.card);
  data.piped_training = std::make_shared<PipeStream>(job.world(), std::move(input), data.card.schema, Labels::read,
                                                     job.training_batches(), flags.shuffle_buffer,
                                                     [&](const Sample& sample) { summary.add(sample); });
  job.say("by its first samples:");
  summary.finish(job);
  require<FileError>(summary.samples() > 0, "--data: holds no samples");
}

ClickLog survey_training(const Job& job, const LogInput& input, ClickData& data) {
  LogSummary summary(data.card);
  double megabytes = 0;
  for (const TextSource& file : input.texts) megabytes += static_cast<double>(file.stored_bytes) / 1e6;
  const auto start = std::chrono::steady_clock::now();
  ClickLog log = ClickLog::survey(job.world(), input, data.card.schema, Labels::read,
                                  [&](const Sample& sample) { summary.add(sample); });
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  job.say(fmt::format("{} samples in {} file(s){}, checked at {:.0f} MB/s", log.all_samples, log.files.size(),
                      input.sets > 1 ? " of rank 0 and in those of the others" : "", megabytes / seconds.count()));
  data.scores = summary.finish(job);
  return log;
}

// A resumed run goes on as it began, whatever length and --test it now has.
std::optional<SplitLog> split_of(const Job& job, const ClickFlags& flags, const ClickLog& log,
                                 const std::string& fingerprint, bool has_test, ClickData& data) {
  const Flags& common = job.flags();
  const std::string with_holdout = fingerprint + (common.no_shuffle ? ", but for its end" : ", but for some");
  const bool learns = common.steps != 0 && common.epochs != 0;
  bool holds_out =
      !flags.no_holdout && learns && job.learns_or_resumes() && (!has_test || (!common.epochs && !common.steps));
  if (job.start().resumes) {
    holds_out = data.trained_on == with_holdout;
  } else if (holds_out && data.trained_on.starts_with(fingerprint) && data.trained_on != with_holdout) {
    job.say("no samples are held out, as the weights have been trained on them already");
    holds_out = false;
  }
  std::optional<SplitLog> split =
      data.card.is_keyed() && holds_out ? SplitLog::of(job.world(), log, common.no_shuffle) : std::nullopt;
  if (learns) data.trained_on = split ? with_holdout : fingerprint;
  return split;
}

void read_files(Job& job, const ClickFlags& flags, const LogInput& input, bool has_test, ClickData& data) {
  ClickLog log = survey_training(job, input, data);
  const std::optional<SplitLog> split = split_of(job, flags, log, input.fingerprint, has_test, data);
  data.chooses_length = split && !job.flags().epochs && !job.flags().steps;
  Recipe recipe = recipe_for(data.card);
  // A falling rate needs to know its end, and would hardly fall if that were far off.
  if (data.chooses_length && (job.flags().schedule.empty() || job.flags().schedule == "constant"))
    recipe.epochs = most_click_epochs;
  job.follow(recipe);

  const auto stream = [&](const ClickLog& samples, DataLoaderOptions batches) {
    if (job.has_spare_core()) batches.prefetch = 2;
    return ClickStream(samples, data.card.encoding, batches, {.pile_size = flags.shuffle_buffer});
  };
  if (split) {
    log = split->kept;
    job.say(fmt::format("{} of the samples are held out, {}", split->held_out.all_samples,
                        data.chooses_length ? "to choose when to stop" : "to score the model"));
    const ClickStream held_out = stream(split->held_out, job.evaluation_batches());
    data.held_out.resize(held_out.steps_per_epoch());
    std::ranges::generate(data.held_out, held_out.epoch(0));
  }
  data.training = stream(log, job.training_batches());
  data.training_in_order = stream(log, job.evaluation_batches()).epoch(0);
  if (has_test || split) return;
  data.test = stream(log, job.evaluation_batches()).epoch(0);
  data.tests_on_training = true;
}

}  // namespace

Recipe click_recipe() { return {.optimizer = "adagrad", .learning_rate = 0.05, .batch = 256, .epochs = 3}; }

BatchSource ClickData::held_out_source() const {
  return
      [this, step = size_t{0}]() mutable { return step < held_out.size() ? held_out[step++] : std::vector<Batch>(); };
}

ModelCard::Metadata ClickData::metadata() const {
  ModelCard::Metadata all = card.metadata();
  if (card.is_keyed()) all[trained_on_key] = trained_on;
  return all;
}

ClickData ClickData::open(Job& job, const ClickFlags& given) {
  ClickFlags flags = given;
  const Communicator& world = job.world();
  require(flags.predict.empty() == flags.output.empty(), "--predict and --output go together");
  require(flags.columns.kept.empty() || !flags.predict.empty(), "--id-column needs --predict");
  require(flags.predict.empty() || job.initial_weights() || job.learns_or_resumes(),
          "--predict would use random weights, as nothing is trained; give --init, or train for some steps");
  const ClickFiles files = find_files(job, flags);
  std::optional<LogInput> training, test;
  if (files.data.empty()) job.trains_on("--data", files.data);
  if (!files.data.empty()) training = open_training(job, flags, files.data);
  if (!files.test.empty()) test = LogInput::open(world, files.test, flags, false);
  const bool only_saves =
      (job.initial_weights() && job.flags().steps == 0 && !job.flags().save.empty()) || job.only_exports();
  if (!training && !test && flags.predict.empty() && !only_saves) {
    job.say("no --data: training on a click log generated from a planted model");
    training = LogInput::of(world, {planted_log(100'000, Generator(1))});
    test = LogInput::of(world, {planted_log(20'000, Generator(2))});
    if (flags.columns.numeric.empty()) flags.columns.numeric = planted_numeric;
  }

  ClickData data{.card = choose_card(job, flags, training), .trained_on = last_trained_on(job, flags)};
  if (!training) job.follow(recipe_for(data.card));
  if (training && training->is_piped) read_pipes(job, flags, *training, data);
  if (training && !training->is_piped) read_files(job, flags, *training, test.has_value(), data);
  if (test) {
    data.tests_on_training = !test->is_piped && are_all_among(files.test, files.data);
    data.test = in_order(job, std::move(*test), data.card, Labels::read);
  }
  if (!flags.predict.empty()) {
    LogInput input = LogInput::open(world, files.predict, flags, true);
    require(input.sets <= 1, "--predict must be the same files on all ranks, as it gives one --output");
    data.to_predict = in_order(job, std::move(input), data.card, Labels::unused);
  }
  return data;
}

}  // namespace paddle_dp::models
