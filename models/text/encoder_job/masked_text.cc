#include <paddle_dp/programs/datasets/corpus.h>
#include <paddle_dp/sharding.h>

#include "executor/state/agreement.h"
#include "models/job/class_lines.h"
#include "models/text/encoder_job/masked_windows.h"
#include "models/text/encoder_job/tasks.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp::models {
namespace {

int64_t mask_id_of(const EncoderSetting& setting) {
  for (const std::string& token :
       {setting.stored.special_token("mask_token").value_or("[MASK]"), std::string("<mask>")}) {
    if (const std::optional<int64_t> id = setting.tokenizer.id_of(token)) return *id;
  }
  fail<FileError>("{}: its tokenizer has no mask token", setting.stored.source);
}

// A line with masks in it.
struct Puzzle {
  int64_t line;
  EncodedText text;
};

std::vector<Puzzle> read_puzzles(const EncoderSetting& setting, int64_t mask_id) {
  const TextInput input(setting.flags.predict, setting.flags.encoding);
  std::vector<Puzzle> puzzles;
  LineReader lines = input.lines();
  while (const std::optional<std::string_view> line = lines.next()) {
    if (trimmed(*line).empty()) continue;
    const EncodedText& text =
        puzzles
            .emplace_back(
                Puzzle{lines.number(), setting.tokenizer.encode(trimmed(*line), {.max_tokens = setting.max_tokens})})
            .text;
    require<FileError>(!text.was_cut, "{}: line {}: is longer than --max-tokens {}", input.path(), lines.number(),
                       setting.max_tokens);
    if (std::ranges::count(text.ids, mask_id) == 0) {
      fail<FileError>("{}: line {}: has no {} to fill in", input.path(), lines.number(),
                      setting.tokenizer.decode({&mask_id, 1}, {.special_tokens = true}));
    }
  }
  return puzzles;
}

void write_fillings(const Job& job, const std::string& output, const Tokenizer& tokenizer, int64_t mask_id,
                    const std::vector<Puzzle>& puzzles, const Encoder& model, const Task& /*task*/) {
  const nn::EvaluationMode mode(model);
  const NoGrad unrecorded;
  with_weights(model, [&] {
    if (job.world().rank() != 0) return;
    ReplacingFile file(output);
    for (const auto& [line, text] : puzzles) {
      const Variable hidden = model.hidden_states(TokenSequences({&text, 1}, job.world().device()));
      for (int64_t i = 0; i < std::ssize(text.ids); ++i) {
        if (text.ids[i] != mask_id) continue;
        const std::vector<float> shares = softmax(model.token_logits(hidden[i])).value().to_vector<float>();
        const int64_t best = std::ranges::max_element(shares) - shares.begin();
        const std::string token = tokenizer.decode({&best, 1}, {.special_tokens = true});
        file.write(fmt::format("{},{:.6g},{}\n", csv_cell(std::string(trimmed(token))), shares[best], line));
      }
    }
    file.commit();
  });
  job.say("predictions are in " + output);
}

}  // namespace

EncoderData open_masked_text(const EncoderSetting& setting) {
  Job& job = setting.job;
  const EncoderFlags& flags = setting.flags;
  require(flags.mask_rate > 0 && flags.mask_rate <= 1, "--mask-rate must be above 0 and at most 1, not {}",
          flags.mask_rate);
  job.fix("--masking", flags.masking);
  job.fix("--mask-rate", flags.mask_rate);
  const MaskingOptions options{mask_id_of(setting), setting.max_tokens, flags.mask_rate, flags.masking == "word"};
  const auto read = [&](const std::string& path) {
    auto text = std::make_shared<const WordTokens>(TextInput(path, flags.encoding), setting.tokenizer);
    job.say(fmt::format("{} has {} tokens", path, text->ids.size()));
    return text;
  };

  EncoderData data{{EncoderHead::Kind::masked_tokens}};
  if (!flags.data.empty() || setting.trains) {
    const auto text = read(flags.data.empty() ? gcide_path : flags.data);
    job.fix(Job::training_data, text->fingerprint());
    const int64_t count = std::ssize(text->ids), boundary = flags.test.empty() ? count * 9 / 10 : count;
    data.training = std::make_shared<MaskedWindows>(text, setting.tokenizer, options, 0, boundary);
    data.scored =
        std::make_shared<MaskedWindows>(text, setting.tokenizer, options, boundary, count, most_scored_samples);
  }
  if (!flags.test.empty()) {
    const auto text = read(flags.test);
    require_same_on_all_ranks(job.world(), {{"the fingerprint of --test", text->fingerprint()}});
    data.scored = std::make_shared<MaskedWindows>(text, setting.tokenizer, options, 0, std::ssize(text->ids));
  }
  if (!flags.predict.empty()) {
    data.write_predictions = std::bind_front(write_fillings, std::cref(job), flags.output, setting.tokenizer,
                                             options.mask_id, read_puzzles(setting, options.mask_id));
  }
  return data;
}

}  // namespace paddle_dp::models
