#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include "executor/state/agreement.h"
#include "models/job/class_lines.h"
#include "models/text/encoder_job/classes.h"
#include "models/text/encoder_job/tasks.h"
#include "models/text/job/in_parallel.h"
#include "models/text/job/token_samples.h"
#include "models/text/json.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

// The stored classifier stays if the data's labels are among its classes, if there is no training to make another, or
// if a checkpoint will restore it.
Classes choose_classes(const EncoderSetting& setting, const LabelledTexts* labelled) {
  Classes stored(EncoderHead::stored_classes(setting.stored));
  require<FileError>(
      labelled != nullptr || !stored.names().empty(),
      "{}: has no classifier that gives a text one class; train one with --data, or give --task mlm for masked words",
      setting.stored.source);
  if (labelled == nullptr || (!stored.names().empty() && (!setting.trains || setting.job.start().is_restored)))
    return stored;
  Classes found(*labelled);
  // Any numbers from 0 fit a classifier, so those must also be as many as its classes.
  const bool are_as_many = found.names().size() == stored.names().size();
  const auto fits = [&](const std::string& name) {
    return are_as_many ? stored.find(name).has_value() : stored.has_name(name);
  };
  return std::ranges::all_of(found.names(), fits) ? stored : found;
}

std::vector<TokenSample> samples_of(const EncoderSetting& setting, const LabelledTexts& texts, const Classes& classes) {
  return make_in_parallel(texts.rows.size(), [&](size_t i) {
    const LabelledTexts::Row& row = texts.rows[i];
    const std::optional<int64_t> label = row.label.empty() ? 0 : classes.find(row.label);
    if (!label) {
      fail<FileError>("{}: line {}: the label {} is none of the model's classes: {:.200}", texts.path, row.line,
                      shown(row.label), fmt::to_string(fmt::join(classes.names(), ", ")));
    }
    const EncodeOptions options{.max_tokens = setting.max_tokens};
    const EncodedText text = row.texts.size() == 1 ? setting.tokenizer.encode(row.texts[0], options)
                                                   : setting.tokenizer.encode_pair(row.texts[0], row.texts[1], options);
    require<FileError>(!text.ids.empty(), "{}: line {}: has no tokens", texts.path, row.line);
    return TokenSample{
        {text.ids.begin(), text.ids.end()}, {text.types.begin(), text.types.end()}, *label, text.was_cut};
  });
}

void write_classes(const Job& job, const EncoderFlags& flags, const std::shared_ptr<const Dataset>& texts,
                   const std::vector<int64_t>& lines, const std::vector<std::string>& classes, const Encoder& model,
                   const Task& task) {
  const DataLoader loader(job.world(), texts, job.evaluation_batches());
  write_class_lines(job, model, task, loader.epoch(0), {flags.output, classes, flags.logits, "line"},
                    [&](int64_t id) { return std::to_string(lines[id]); });
}

// The files of the flags that are given, by flag.
std::map<std::string, LabelledTexts> read_files(const EncoderSetting& setting) {
  const EncoderFlags& flags = setting.flags;
  std::vector<std::string> columns;
  if (const auto noted = setting.stored.notes.find("text_columns"); noted != setting.stored.notes.end())
    columns = absl::StrSplit(noted->second, '\n');
  bool must_fit = !columns.empty() && !setting.trains;
  std::map<std::string, LabelledTexts> files;
  for (const auto& [flag, path] :
       {std::pair{"--data", flags.data}, {"--test", flags.test}, {"--predict", flags.predict}}) {
    if (path.empty()) continue;
    const auto labels =
        std::string_view(flag) == "--predict" ? LabelledTexts::Labels::unused : LabelledTexts::Labels::needed;
    const LabelledTexts& texts = files[flag] = LabelledTexts::read(path, flags, columns, labels);
    require<FileError>(!must_fit || texts.text_columns.size() == columns.size(),
                       "{}: gives {} text(s) a row, but the model is trained on {}; name the columns with --text", path,
                       texts.text_columns.size(), columns.size());
    if (files.size() == 1) columns = texts.text_columns;
    must_fit = true;
  }
  return files;
}

}  // namespace

EncoderData open_classification(EncoderSetting& setting) {
  Job& job = setting.job;
  const std::map<std::string, LabelledTexts> files = read_files(setting);
  const LabelledTexts* labelled = files.contains("--data") ? &files.at("--data") : nullptr;
  // Without a classifier, there are still the hidden states to export.
  if (files.empty() && EncoderHead::stored_classes(setting.stored).empty() &&
      job.first_rank_writes(job.flags().export_to))
    return {};
  const Classes classes = choose_classes(setting, labelled);
  job.say(fmt::format("{} classes: {:.200}", classes.names().size(), fmt::to_string(fmt::join(classes.names(), ", "))));
  job.add_to_report("classes", Json(classes.names()).dump(-1, ' ', false, Json::error_handler_t::replace));
  if (setting.stored.notes.contains("text_columns"))
    setting.notes["text_columns"] = setting.stored.notes.at("text_columns");
  if (labelled != nullptr) setting.notes["text_columns"] = fmt::to_string(fmt::join(labelled->text_columns, "\n"));
  setting.notes["max_tokens"] = std::to_string(setting.max_tokens);

  EncoderData data{{EncoderHead::Kind::classifier, classes.names()}};
  int64_t all_cut = 0;
  for (const auto& [flag, texts] : files) {
    std::vector<TokenSample> samples = samples_of(setting, texts, classes);
    const int64_t cut = std::ranges::count_if(samples, &TokenSample::was_cut);
    all_cut += cut;
    job.say(fmt::format("{}: {} texts from column {}; {} were cut at --max-tokens {}", texts.path, samples.size(),
                        fmt::join(texts.text_columns, " and "), cut, setting.max_tokens));
    if (flag == "--data" && !files.contains("--test")) {
      const size_t count = setting.trains ? std::min<size_t>(samples.size(), most_scored_samples) : samples.size();
      std::vector<TokenSample> spread;
      for (size_t i = 0; i < count; ++i) spread.push_back(samples[i * samples.size() / count]);
      data.scored = std::make_shared<TokenSamples>(std::move(spread), Marks::types);
      data.scored_on = "training";
    }
    const auto dataset = std::make_shared<TokenSamples>(std::move(samples), Marks::types);
    require_same_on_all_ranks(job.world(), {{"the fingerprint of " + flag, dataset->fingerprint()}});
    if (flag == "--data") data.training = dataset;
    if (flag == "--test") data.scored = dataset;
    if (flag != "--predict") continue;
    std::vector<int64_t> lines;
    for (const LabelledTexts::Row& row : texts.rows) lines.push_back(row.line);
    data.write_predictions =
        std::bind_front(write_classes, std::cref(job), setting.flags, dataset, lines, classes.names());
  }
  job.add_to_report("texts_cut", std::to_string(all_cut));
  return data;
}

}  // namespace paddle_dp::models
