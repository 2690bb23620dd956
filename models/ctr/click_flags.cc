#include <fmt/format.h>

#include "models/ctr/click_job.h"
#include "models/datasets/text_decoder.h"

namespace paddle_dp::models {

void ClickFlags::add_to(CommandLine& command_line) {
  command_line.add_input("--data", data, "Files to train on, plain or compressed, or folders of them")
      .by_default("a generated log");
  command_line.add_input("--test", test, "Files to evaluate on")
      .by_default("the training files, or another generated log");
  command_line.add_input("--predict", predict, "Files to predict; they need no label");
  command_line.add_output("--output", output, "Write the probabilities of --predict here, a line for each sample");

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
  command_line.add("--numeric", columns.numeric, "Columns of numbers, as A,B,...; the others are categorical", ',');
  command_line.add("--categorical", columns.categorical, "Columns that are categorical though they look numeric", ',');
  command_line.add("--ignore", columns.ignored, "Columns to leave out, as A,B,...", ',');
  command_line.add("--log-numeric", log_numeric, "Take the logarithm of numbers before standardising them");
  command_line.add("--shuffle-buffer", shuffle_buffer,
                   "Samples that all ranks together hold in memory to shuffle them");

  const ModelCard card;
  const auto unless_stored = [](const auto& value) { return fmt::format("that of --init, or {}", value); };
  command_line.add("--model", model, "The network", {"wide-deep", "deepfm"})
      .by_default(unless_stored(card.architecture));
  command_line.add("--table-rows", table_rows, "Rows that the ids are hashed into")
      .by_default(unless_stored(card.encoding.table_rows));
  command_line.add("--width", width, "Numbers in a row").by_default(unless_stored(card.width));
  command_line.add("--hidden", hidden, "Sizes of the hidden layers", ',')
      .by_default(unless_stored(fmt::to_string(fmt::join(card.hidden, ","))));

  command_line.add("--mask", columns.mask, "Also score the samples for which this column is not 0");
  command_line.add("--cmatch-rank", cmatch_rank, "Also score the samples that match one of 222_1,223_2,...", ',');
  command_line.add("--ignore-rank", ignore_rank, "--cmatch-rank lists bare cmatch numbers");
  command_line.add("--multi-task", multi_task, "Give each of 222_1,223_2,... its own output, and score those", ',');
  command_line.add("--cmatch-rank-column", columns.cmatch_rank,
                   "Where a sample's cmatch and rank are, if not in a logkey");
}

}  // namespace paddle_dp::models
