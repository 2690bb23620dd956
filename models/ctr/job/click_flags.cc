#include <fmt/format.h>
#include <paddle_dp/programs/ctr/click_flags.h>
#include <paddle_dp/programs/ctr/model_card.h>
#include <paddle_dp/programs/datasets/text_decoder.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {

void ClickFlags::add_to(CommandLine& command_line) {
  command_line
      .add_input("--data", data,
                 "Files to train on, plain or compressed, or folders of them; or pipes, and - for standard input")
      .by_default("a generated log");
  command_line.add_input("--test", test, "Files to evaluate on")
      .by_default("samples held out of --data, or another generated log");
  command_line.add_input(
      "--predict", predict,
      "Files to predict; they need no label. Without --output, - answers standard input line by line");
  command_line.add_output("--output", output, "Write the probabilities of --predict here, a line for each sample");
  command_line.add("--id-column", columns.kept, "Start each line of predictions with the sample's cell in this column");
  command_line.add("--pipe-command", pipe_command, "Read what this shell command makes of each file, once");
  command_line.add("--no-holdout", no_holdout, "Train on every sample, also without --test or --epochs");

  command_line.add("--format", format, "CSV or TSV, Paddle's slots, or name:value pairs",
                   {"auto", "csv", "slots", "pairs"});
  command_line.add("--encoding", encoding, encoding_help).by_default("UTF-8");
  command_line
      .add("--decimal", columns.decimal, "The decimal mark, if numbers such as 1,234 leave it open", {"point", "comma"})
      .by_default("the one that the data shows");
  command_line.add_input("--feed", feed, "Paddle's data-feed description of slot files");
  command_line.add("--prefixes", prefixes, "Which of ins_id,content,logkey start a line of slots", ',');
  command_line.add("--label", columns.label, "The label's column, by name or by number from 1")
      .by_default("the one named label, click, clicked, is_click, clk or target");
  command_line.add("--positive", columns.positive, "The label that means a click, in CSV whose labels are not 0 and 1")
      .by_default("the one that says so, such as yes or true");
  command_line.add("--numeric", columns.numeric, "Columns of numbers, as A,B,...", ',')
      .by_default("those that plainly are");
  command_line.add("--time", columns.time, "Columns of dates or Unix times", ',').by_default("those that plainly are");
  command_line.add("--multi", columns.multi, "Columns with several categories in a cell, such as Comedy|Romance", ',');
  command_line.add("--categorical", columns.categorical,
                   "Columns that are categorical though they look like numbers or times", ',');
  command_line.add("--ignore", columns.ignored, "Columns to leave out, as A,B,...", ',');
  command_line.add("--log-numeric", log_numeric, "Take the logarithm of numbers before standardising them");
  command_line.add("--shuffle-buffer", shuffle_buffer,
                   "Samples that all ranks together hold in memory to shuffle them");

  const ModelCard card;
  const auto unless_stored = [](const auto& value) { return fmt::format("that of --init, or {}", value); };
  command_line.add("--model", model, "The network", ModelCard::architectures)
      .by_default(unless_stored(card.architecture));
  command_line.add("--table-rows", table_rows, "Hash the ids into this many rows, which every rank keeps")
      .by_default(unless_stored("a keyed table, with a row for each id"));
  command_line.add("--width", width, "Numbers in a row").by_default(unless_stored(card.width));
  command_line.add("--hidden", hidden, "Sizes of the hidden layers", ',')
      .by_default(unless_stored(fmt::to_string(fmt::join(card.hidden, ","))));
  command_line.add("--cross-layers", cross_layers, "Of dcn-v2").by_default(unless_stored(card.cross_layers));
  command_line.add("--cvm", cvm, "Give the network each column's past shows and clicks too");

  command_line.add("--min-count", min_count, "An id gets its row at this appearance").by_default(default_min_count);
  command_line.add("--min-score", min_score, "It also needs this score: 1 for each click, and 0.1 for each other show")
      .by_default("0");
  command_line
      .add("--table-memory", table_mib, "MiB for the table on all ranks together; beyond it, the coldest rows go")
      .by_default("no limit");
  const ShrinkOptions paddlebox;
  command_line.add("--shrink", shrink,
                   "After each pass, decay the counts and evict cold rows. Each flag below implies it");
  command_line.add("--shrink-every", shrink_every, "Steps that make a pass").by_default("an epoch");
  command_line.add("--shrink-decay", shrink_decay, "Multiplies the counts").by_default(fmt::to_string(paddlebox.decay));
  command_line.add("--shrink-score", shrink_score, "Rows with a lower score go")
      .by_default(fmt::to_string(paddlebox.min_score));
  command_line.add("--shrink-unseen", shrink_unseen, "Rows that this many passes have not had go")
      .by_default(paddlebox.max_unseen_passes);
  command_line.add_output("--save-delta", save_delta,
                          "Write what has changed since the model that the run started from to this file");
  command_line.add("--export-table", export_table,
                   "Whether the file of --export holds the keyed table; auto is up to 256 MiB",
                   {"auto", "inside", "outside"});
  command_line.add_input("--delta", deltas, "Apply these files of --save-delta to --init, in order");

  command_line.add("--group", columns.group, "Also give the AUC within each value of this column, such as a user");
  command_line.add("--mask", columns.mask, "Also score the samples for which this column is not 0");
  command_line.add("--cmatch-rank", cmatch_rank, "Also score the samples that match one of 222_1,223_2,...", ',');
  command_line.add("--ignore-rank", ignore_rank, "--cmatch-rank lists bare cmatch numbers");
  command_line.add("--multi-task", multi_task, "Give each of 222_1,223_2,... its own output, and score those", ',');
  command_line.add("--cmatch-rank-column", columns.cmatch_rank,
                   "Where a sample's cmatch and rank are, if not in a logkey");
}

KeyedTableOptions ClickFlags::table_options() const {
  constexpr double largest_mib = 1e12;
  KeyedTableOptions options{.fields = {{"ids", "offsets"}},
                            .labels = "labels",
                            .min_count = min_count.value_or(default_min_count),
                            .min_score = min_score.value_or(0)};
  if (table_mib) options.max_bytes = static_cast<int64_t>(std::min(*table_mib, largest_mib) * (1 << 20));
  require(options.max_bytes != 0, "--table-memory must be above 0");
  return options;
}

std::optional<ShrinkOptions> ClickFlags::shrink_options() const {
  if (!shrink && !shrink_every && !shrink_decay && !shrink_score && !shrink_unseen) return std::nullopt;
  const ShrinkOptions paddlebox;
  const double decay = shrink_decay.value_or(paddlebox.decay);
  require(decay > 0 && decay <= 1, "--shrink-decay must be above 0 and at most 1, not {}", decay);
  return ShrinkOptions{decay, shrink_score.value_or(paddlebox.min_score),
                       shrink_unseen.value_or(paddlebox.max_unseen_passes)};
}

std::string ClickFlags::keyed_flag() const {
  const std::initializer_list<std::pair<const char*, bool>> flags{
      {"--min-count", min_count.has_value()},    {"--min-score", min_score.has_value()},
      {"--table-memory", table_mib.has_value()}, {"--shrink", shrink_options().has_value()},
      {"--save-delta", !save_delta.empty()},     {"--delta", !deltas.empty()}};
  const auto* given = std::ranges::find(flags, true, &std::pair<const char*, bool>::second);
  return given != flags.end() ? given->first : "";
}

}  // namespace paddle_dp::models
