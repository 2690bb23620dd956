#include "models/ctr/click_job.h"

#include <chrono>
#include <cmath>
#include <set>

#include "models/ctr/click_files.h"
#include "models/ctr/formats.h"
#include "models/ctr/labels.h"
#include "models/ctr/planted_log.h"
#include "models/ctr/statistics.h"
#include "models/ctr/values.h"
#include "models/datasets/text_decoder.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

// PaddleBox's lists have spaces between the entries.
std::vector<CmatchRank> cmatch_ranks_in(const std::vector<std::string>& lists, bool ignore_rank) {
  std::vector<CmatchRank> entries;
  for (std::string_view rest : lists) {
    while (!trimmed(rest).empty()) entries.push_back(CmatchRank::parse(take_word(rest), ignore_rank));
  }
  return entries;
}

std::vector<TextSource> texts_of(const ClickFiles::Paths& paths, const std::string& encoding) {
  std::vector<TextSource> texts;
  texts.reserve(paths.size());
  for (const std::filesystem::path& path : paths) texts.push_back(TextSource::of_file(path, encoding));
  return texts;
}

Schema find_schema(const Communicator& world, std::vector<TextSource> files, const ClickFlags& flags) {
  // The first file is the pattern for the others, so it must have something in it.
  const auto first =
      std::ranges::find_if(files, [](const TextSource& file) { return LineReader(file).next().has_value(); });
  require<FileError>(first != files.end(), "{}: is empty", files[0].name);
  std::iter_swap(files.begin(), first);
  LogFormat format = flags.format == "csv"     ? LogFormat::csv
                     : flags.format == "pairs" ? LogFormat::pairs
                                               : LogFormat::slots;
  if (flags.format == "auto" && flags.feed.empty()) format = guess_format(files[0]);
  require(format == LogFormat::csv || flags.columns.positive.empty(),
          "--positive is only for CSV; in other formats, the label of a click is 1");
  if (format == LogFormat::slots) {
    require<FileError>(!flags.feed.empty(), "{}: seems to hold slots; give their description with --feed",
                       files[0].name);
    return slot_schema(TextSource::of_file(flags.feed, raw_bytes), flags.prefixes, files, flags.columns);
  }
  require(flags.feed.empty() && flags.prefixes.empty(), "--feed and --prefixes are only for slot files");
  return format == LogFormat::csv ? csv_schema(files, flags.columns) : pair_schema(world, files, flags.columns);
}

void set_network(const ClickFlags& flags, ModelCard& card) {
  if (!flags.model.empty()) card.architecture = flags.model;
  card.width = flags.width.value_or(card.width);
  card.encoding.table_rows = flags.table_rows.value_or(card.encoding.table_rows);
  card.encoding.logarithms |= flags.log_numeric;
  card.encoding.fields = card.schema.fields;
  if (!flags.multi_task.empty()) card.encoding.tasks = cmatch_ranks_in(flags.multi_task, false);
  if (!flags.hidden.empty()) card.hidden.clear();
  for (const std::string& text : flags.hidden) {
    const std::optional<uint64_t> size = parse_whole(trimmed(text));
    require(size.has_value(), "--hidden takes sizes such as 64,32, not {}", shown(text));
    card.hidden.push_back(static_cast<int64_t>(*size));
  }
  card.check_sizes();
}

// Flags may repeat what the saved weights say, and may put a column to use that the model does not read.
void follow_saved_card(const ClickFlags& flags, const std::string& source, ModelCard& card) {
  for (Column& column : card.schema.columns) {
    if (column.role == Role::mask) column.role = Role::ignored;
  }
  const ModelCard saved = card;
  card.schema.apply(flags.columns, source);
  set_network(flags, card);
  ModelCard asked = card;
  for (size_t i = 0; i < saved.schema.columns.size(); ++i) {
    Role& role = asked.schema.columns[i].role;
    const bool for_metrics = role == Role::mask || role == Role::cmatch_rank;
    if (for_metrics && saved.schema.columns[i].role == Role::ignored) role = Role::ignored;
    require<FileError>(role == saved.schema.columns[i].role, "{}: was trained with another use of the column {}",
                       source, shown(saved.schema.columns[i].name));
  }
  const auto require_as_saved = [&](std::string_view flag, bool is_same) {
    require<FileError>(is_same,
                       "{}: was trained with another {}. Leave that flag out, and it follows the weights; or train a "
                       "new model, without --init or --continue-from, and in a new --checkpoint-dir",
                       source, flag);
  };
  const std::vector<std::string>& words = saved.schema.label_words;
  require_as_saved("--positive", flags.columns.positive.empty() ||
                                     (!words.empty() && words[1] == label_word(flags.columns.positive)));
  require_as_saved("--model", asked.architecture == saved.architecture);
  require_as_saved("--table-rows", asked.encoding.table_rows == saved.encoding.table_rows);
  require_as_saved("--width", asked.width == saved.width);
  require_as_saved("--hidden", asked.hidden == saved.hidden);
  require_as_saved("--log-numeric", asked.encoding.logarithms == saved.encoding.logarithms);
  require_as_saved("--multi-task", asked.metadata() == saved.metadata());
}

// The checkpoints of the first release have no card. Their numbers were rounded first, and of two label words the later
// in the alphabet was the click.
void follow_checkpoint_without_card(const ClickFlags& flags, ModelCard& card) {
  card.encoding.rounds_first = true;
  const std::vector<std::string>& words = card.schema.label_words;
  if (!flags.columns.positive.empty() || std::ranges::is_sorted(words)) return;
  fail<FileError>(
      "the checkpoint does not record its labels. Unless it was given --positive, it was trained with {} as the click; "
      "give the --positive that it was trained with, or start again in a new --checkpoint-dir",
      shown(words[0]));
}

std::vector<std::shared_ptr<Metric>> metrics_for(const ClickFlags& flags, const ModelCard& card) {
  const std::vector<CmatchRank> entries = cmatch_ranks_in(flags.cmatch_rank, flags.ignore_rank);
  require((entries.empty() && card.encoding.tasks.empty()) || card.schema.find(Role::cmatch_rank) != nullptr ||
              card.schema.find(Role::logkey) != nullptr,
          "--cmatch-rank and --multi-task need --cmatch-rank-column, or --prefixes with logkey");
  require(!flags.ignore_rank || !entries.empty(), "--ignore-rank needs --cmatch-rank");
  const std::string mask = flags.columns.mask.empty() ? "" : "masks";
  std::vector<std::shared_ptr<Metric>> metrics;
  const auto add = [&](const ClickMetricOptions& options) {
    metrics.push_back(std::make_shared<ClickMetric>(options));
  };
  add({});
  if (!mask.empty()) add({.prefix = "masked_", .mask_field = mask});
  if (!entries.empty()) add({.prefix = "cmatch_rank_", .mask_field = mask, .entries = entries});
  if (!card.encoding.tasks.empty()) add({.prefix = "multi_task_", .entries = card.encoding.tasks});
  return metrics;
}

// Also finds the normalisation, unless it came with the weights, and the share of colliding ids.
ClickLog survey_training(const Job& job, std::vector<TextSource> files, ClickJob& clicks) {
  Encoding& encoding = clicks.card.encoding;
  const int64_t numbers = encoding.means.empty() ? clicks.card.schema.numbers : 0;
  Moments moments(numbers);
  Collisions collisions(encoding.table_rows);
  double megabytes = 0;
  for (const TextSource& file : files) megabytes += static_cast<double>(file.stored_bytes) / 1e6;
  const auto start = std::chrono::steady_clock::now();
  ClickLog log =
      ClickLog::survey(job.world(), std::move(files), clicks.card.schema, Labels::read, [&](const Sample& sample) {
        for (int64_t i = 0; i < numbers; ++i) moments.add(i, encoding.transformed(sample.numbers[i]));
        for (const Sample::Id& id : sample.ids) collisions.add(id.key);
      });
  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  if (numbers > 0) {
    Moments::Result found = moments.finish(job.world());
    encoding.means = std::move(found.means);
    encoding.deviations = std::move(found.deviations);
  }
  const Collisions::Result ids = collisions.finish(job.world());
  clicks.data_scores["colliding_ids"] = ids.share;
  job.say(fmt::format("{} samples in {} file(s), checked at {:.0f} MB/s", log.samples(), log.files.size(),
                      megabytes / seconds.count()));
  job.say(log.schema.describe());
  job.say(fmt::format(
      "{} distinct ids in a table of {} rows; {:.2f}% of them collide",
      std::isnan(ids.distinct_ids) ? "very many" : fmt::format("{}{:.0f}", ids.exact ? "" : "about ", ids.distinct_ids),
      encoding.table_rows, 100 * ids.share));
  return log;
}

ClickFiles find_files(Job& job, const ClickFlags& flags) {
  ClickFiles files = ClickFiles::find(flags.data, flags.test, flags.predict, flags.feed);
  if (!files.skipped.empty())
    job.say(fmt::format("skipped {} file(s) that are not data, such as {}", files.skipped.size(),
                        files.skipped[0].string()));
  job.trains_on("--data", files.data);
  job.reads("--test", files.test);
  job.reads("--predict", files.predict);
  job.reads("--feed", files.feed);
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

ModelCard choose_card(const Job& job, const ClickFlags& flags, const std::vector<TextSource>& data) {
  const StartingPoint& start = job.start();
  require<FileError>(!start.lacks_metadata,
                     "{}: is a checkpoint that does not record its columns and their normalisation; give the weights "
                     "that its run has saved as --init",
                     start.source);
  if (std::optional<ModelCard> saved =
          start.weights ? ModelCard::from(start.weights->metadata, start.source) : std::nullopt) {
    follow_saved_card(flags, start.source, *saved);
    return std::move(*saved);
  }
  require(!data.empty(), "--test and --predict need --data, or --init with weights that train-ctr has saved");
  ModelCard card;
  card.schema = find_schema(job.world(), data, flags);
  set_network(flags, card);
  if (start.is_restored) follow_checkpoint_without_card(flags, card);
  card.metadata();  // Fails now if it cannot be saved.
  return card;
}

}  // namespace

ClickJob ClickJob::open(Job& job, const ClickFlags& given) {
  ClickFlags flags = given;
  const Communicator& world = job.world();
  require(flags.predict.empty() == flags.output.empty(), "--predict and --output go together");
  require(flags.predict.empty() || job.initial_weights() || job.learns_or_resumes(),
          "--predict would use random weights, as nothing is trained; give --init, or train for some steps");
  const ClickFiles files = find_files(job, flags);
  std::vector<TextSource> data = texts_of(files.data, flags.encoding);
  std::vector<TextSource> test = texts_of(files.test, flags.encoding);
  if (data.empty() && test.empty() && flags.predict.empty()) {
    job.say("no --data: training on a click log generated from a planted model");
    data = {planted_log(100'000, Generator(1))};
    test = {planted_log(20'000, Generator(2))};
    if (flags.columns.numeric.empty()) flags.columns.numeric = planted_numeric;
  }

  ClickJob clicks{.card = choose_card(job, flags, data)};
  clicks.metrics = metrics_for(flags, clicks.card);

  const auto stream = [&](const ClickLog& log, const DataLoaderOptions& batches) {
    return ClickStream(world, log, clicks.card.encoding, batches, {.pile_size = flags.shuffle_buffer});
  };
  const auto in_order = [&](std::vector<TextSource> texts, Labels labels) {
    return stream(ClickLog::survey(world, std::move(texts), clicks.card.schema, labels), job.evaluation_batches());
  };
  if (!data.empty()) {
    const ClickLog log = survey_training(job, std::move(data), clicks);
    clicks.training = stream(log, job.training_batches());
    clicks.training_in_order = stream(log, job.evaluation_batches());
    if (test.empty()) clicks.test = clicks.training_in_order;
    if (test.empty() || are_all_among(files.test, files.data)) clicks.scored_on = "training";
  }
  if (!test.empty()) clicks.test = in_order(std::move(test), Labels::read);
  if (!flags.predict.empty()) clicks.to_predict = in_order(texts_of(files.predict, flags.encoding), Labels::unused);
  return clicks;
}

void write_click_probabilities(const Trainer& trainer, const ClickStream& samples, const std::string& path) {
  std::optional<ReplacingFile> file;
  if (trainer.world().rank() == 0) file.emplace(path);
  trainer.predict(samples.epoch(0), [&](const Tensor& /*ids*/, const Tensor& logits) {
    if (!file) return;
    std::string lines;
    for (const double logit : logits.to_vector<double>()) lines += fmt::format("{:.8g}\n", 1 / (1 + std::exp(-logit)));
    file->write(lines);
  });
  if (file) file->commit();
}

}  // namespace paddle_dp::models
