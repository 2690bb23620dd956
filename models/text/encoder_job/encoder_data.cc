#include <paddle_dp/programs/datasets/text_decoder.h>

#include "models/text/encoder_job/tasks.h"
#include "models/text/networks/encoder_shape.h"

namespace paddle_dp::models {
namespace {

// A classifier reads its texts as far as it did in training, unless the flag says otherwise.
int64_t choose_max_tokens(const EncoderFlags& flags, const Pretrained& stored) {
  const int64_t positions = reading_file(stored.source + ": config.json",
                                         [&] { return EncoderShape(Config::parse(stored.config), {}).positions(); });
  require(flags.max_tokens <= positions, "--max-tokens is {}, but {} takes at most {}", flags.max_tokens.value_or(0),
          stored.source, positions);
  const auto noted = stored.notes.find("max_tokens");
  const int64_t for_classifier = noted != stored.notes.end() ? std::atoll(noted->second.c_str()) : 512;
  return flags.max_tokens.value_or(std::min(flags.task == "mlm" ? 128 : for_classifier, positions));
}

}  // namespace

void EncoderFlags::add_to(CommandLine& command_line) {
  command_line.add("--task", task, "Give each text a class, or train a masked language model", {"classify", "mlm"});
  command_line.add_input("--data", data, "Texts and labels as CSV, TSV or JSON lines; for mlm, plain text")
      .by_default("none, or GCIDE for mlm");
  command_line.add_input("--test", test, "More of the same, to score the model on")
      .by_default("some of the training rows; for mlm, the last tenth is held out");
  command_line.add("--encoding", encoding, encoding_help).by_default("UTF-8");
  command_line.add("--text", text, "The column of the text, or the two of a pair, by name or by number from 1", ',')
      .by_default("a usual name such as text or sentence, or the only other column");
  command_line.add("--label", label, "The column of the class")
      .by_default("label, labels, class, target, category or sentiment");
  command_line.add("--max-tokens", max_tokens, "Cut a longer text; for mlm, the tokens in a sample")
      .by_default("512 or the model's limit; 128 for mlm");
  command_line.add("--masking", masking, "For mlm: mask whole words, as ERNIE does, or single tokens",
                   {"word", "token"});
  command_line.add("--mask-rate", mask_rate, "For mlm: the share of the tokens to predict");
  command_line.add_input("--predict", predict, "Classify the rows or lines of this file; for mlm, fill in their masks");
  command_line.add_output("--output", output,
                          "Write the class or token, its probability and the input's line here, as CSV");
  command_line.add("--logits", logits, "Add every class's logit to those lines");
}

EncoderData EncoderData::open(Job& job, const EncoderFlags& flags, Pretrained& stored) {
  require(flags.predict.empty() == flags.output.empty(), "--predict and --output go together");
  const bool is_masked = flags.task == "mlm";
  require(!is_masked || (flags.text.empty() && flags.label.empty() && !flags.logits),
          "--task mlm reads plain text, so it takes no --text, --label or --logits");
  require(is_masked || (flags.masking == EncoderFlags{}.masking && flags.mask_rate == EncoderFlags{}.mask_rate),
          "--masking and --mask-rate need --task mlm");
  const bool only_applies = flags.data.empty() && !(flags.test.empty() && flags.predict.empty());
  const bool takes_steps = job.flags().steps != 0 && job.flags().epochs != 0;
  require(!flags.data.empty() ||
              (only_applies ? !takes_steps || !(job.flags().steps || job.flags().epochs) : is_masked || !takes_steps),
          "give the texts to train on as --data");
  require(!only_applies || job.flags().checkpoint_dir.empty(),
          "without --data nothing is trained; name the checkpoint with --init");
  for (const auto& [flag, path] :
       {std::pair{"--data", flags.data}, {"--test", flags.test}, {"--predict", flags.predict}})
    job.spares(flag, {path});
  job.fix("--task", flags.task);
  const int64_t max_tokens = choose_max_tokens(flags, stored);
  job.fix("--max-tokens", std::to_string(max_tokens));

  EncoderSetting setting{job, flags, stored, stored.tokenizer(), max_tokens, takes_steps && !only_applies};
  EncoderData data = is_masked ? open_masked_text(setting) : open_classification(setting);
  stored.notes = setting.notes;
  const bool stores_model = job.first_rank_writes(job.flags().save) || !job.flags().checkpoint_dir.empty();
  if (!is_masked && stores_model) stored.set_max_tokens(max_tokens);  // It rewrites megabytes of JSON.
  return data;
}

}  // namespace paddle_dp::models
