#include "models/ctr/job/card_choice.h"

#include <paddle_dp/programs/ctr/values.h>
#include <paddle_dp/programs/datasets/text_decoder.h>

#include "executor/state/agreement.h"
#include "models/ctr/formats.h"
#include "models/ctr/labels.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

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
    return slot_schema(texts_of({flags.feed}, raw_bytes)[0], flags.prefixes, files, flags.columns);
  }
  require(flags.feed.empty() && flags.prefixes.empty(), "--feed and --prefixes are only for slot files");
  return format == LogFormat::csv ? csv_schema(files, flags.columns) : pair_schema(world, files, flags.columns);
}

void set_network(const ClickFlags& flags, ModelCard& card) {
  if (!flags.model.empty()) card.architecture = flags.model;
  card.width = flags.width.value_or(card.width);
  card.encoding.table_rows = flags.table_rows.value_or(card.encoding.table_rows);
  card.encoding.logarithms |= flags.log_numeric;
  card.encoding.follow(card.schema);
  card.uses_cvm |= flags.cvm;
  require(!flags.cross_layers || card.architecture == "dcn-v2", "--cross-layers needs --model dcn-v2");
  card.cross_layers = flags.cross_layers.value_or(card.cross_layers);
  if (!flags.multi_task.empty()) card.encoding.tasks = cmatch_ranks_in(flags.multi_task, false);
  if (!flags.hidden.empty()) card.hidden.clear();
  for (const std::string& text : flags.hidden) {
    const std::optional<uint64_t> size = parse_whole(trimmed(text));
    require(size.has_value(), "--hidden takes sizes such as 64,32, not {}", shown(text));
    card.hidden.push_back(static_cast<int64_t>(*size));
  }
  card.check_sizes();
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

// Weights that come without a card are hashed tables, of 2^18 rows unless the flags say otherwise.
ModelCard new_card(const Job& job, ClickFlags flags, const LogInput& data) {
  const bool follows_weights = job.start().weights || job.start().is_restored;
  flags.columns.infers_roles = !follows_weights;
  ModelCard card{.encoding{.table_rows = follows_weights ? 1 << 18 : 0}};
  card.schema =
      data.head ? find_schema(Communicator::alone(), {*data.head}, flags) : find_schema(data.group, data.texts, flags);
  set_network(flags, card);
  if (job.start().is_restored) follow_checkpoint_without_card(flags, card);
  card.metadata();  // Fails now if it cannot be saved.
  return card;
}

// Collective. Hosts with files of their own all read them as rank 0 reads its own.
ModelCard card_of_first_rank(const Job& job, const ClickFlags& flags, const LogInput& data) {
  const bool is_in_first_group = number_of_each_rank(data.group, job.world().rank())[0] == 0;
  ModelCard::Metadata metadata;
  if (is_in_first_group) {
    ModelCard own = new_card(job, flags, data);
    own.encoding.means = own.encoding.deviations = std::vector<double>(own.schema.numbers);
    metadata = own.metadata();
  }
  metadata[ModelCard::key] = text_of_rank(job.world(), metadata[ModelCard::key], 0);
  ModelCard card = *ModelCard::from(metadata, data.texts[0].name);
  card.encoding.means = card.encoding.deviations = {};
  card.schema.apply(flags.columns, data.texts[0].name);
  return card;
}

}  // namespace

std::vector<CmatchRank> cmatch_ranks_in(const std::vector<std::string>& lists, bool ignore_rank) {
  std::vector<CmatchRank> entries;
  for (std::string_view rest : lists) {
    while (!trimmed(rest).empty()) entries.push_back(CmatchRank::parse(take_word(rest), ignore_rank));
  }
  return entries;
}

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
  require_as_saved("--cvm", asked.uses_cvm == saved.uses_cvm);
  require_as_saved("--cross-layers", asked.cross_layers == saved.cross_layers);
  require_as_saved("--width", asked.width == saved.width);
  require_as_saved("--hidden", asked.hidden == saved.hidden);
  require_as_saved("--log-numeric", asked.encoding.logarithms == saved.encoding.logarithms);
  require_as_saved("--multi-task", asked.metadata() == saved.metadata());
}

ModelCard choose_card(const Job& job, const ClickFlags& flags, const std::optional<LogInput>& data) {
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
  require(data.has_value(), "--test and --predict need --data, or --init with weights that train-ctr has saved");
  return data->is_piped || data->sets == 1 ? new_card(job, flags, *data) : card_of_first_rank(job, flags, *data);
}

}  // namespace paddle_dp::models
