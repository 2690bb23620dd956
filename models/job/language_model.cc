#include "models/job/language_model.h"

#include <sstream>

#include <fmt/format.h>

#include "models/datasets/text_decoder.h"
#include "runtime/base/check.h"
#include "runtime/base/utf8.h"

namespace paddle_dp::models {
namespace {

std::vector<int64_t> prompt_tokens(const TextFlags& flags, const TokenFile& file, int64_t vocabulary) {
  if (flags.prompt.empty()) return {file[0]};
  std::vector<int64_t> tokens;
  std::istringstream numbers(flags.prompt);
  if (flags.tokens.empty()) {
    for (const unsigned char byte : flags.prompt) tokens.push_back(byte);
  } else {
    for (int64_t id = 0; numbers >> id;) tokens.push_back(id);
    require(numbers.eof() && !tokens.empty(), "with --tokens, --prompt takes ids with spaces between them, not '{}'",
            flags.prompt);
  }
  for (const int64_t id : tokens)
    require(id >= 0 && id < vocabulary, "--prompt has the token {}, outside the vocabulary of {}", id, vocabulary);
  return tokens;
}

// The largest of the logits plus Gumbel noise is a draw from their softmax; at temperature 0 it is the likeliest.
int64_t draw_token(std::vector<double> logits, double temperature, Generator& rng) {
  for (double& logit : logits) logit -= temperature * std::log(-std::log(rng.uniform()));
  return std::ranges::max_element(logits) - logits.begin();
}

std::string continuation(const Job& job, const TextFlags& flags, const LanguageModel& model,
                         std::vector<int64_t> tokens) {
  const NoGrad unrecorded;
  model.network.eval();
  Generator rng = job.rng().fork(0);
  for (int64_t i = 0; i < flags.sample; ++i) {
    const int64_t length = std::min(std::ssize(tokens), model.context);
    const Tensor recent = Tensor::from(std::vector(tokens.end() - length, tokens.end()), {1, length});
    const Tensor logits = model.network(recent.to(job.world().device())).value();
    tokens.push_back(draw_token(logits.slice(1, length - 1, 1).to_vector<double>(), flags.temperature, rng));
  }
  if (!flags.tokens.empty()) return fmt::to_string(fmt::join(tokens, " "));
  std::string text;
  for (const int64_t byte : tokens) {
    const bool steers_terminals = (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7f || byte > 0xff;
    text += steers_terminals ? '?' : static_cast<char>(byte);
  }
  return valid_utf8(text);
}

}  // namespace

void TextFlags::add_to(CommandLine& command_line) {
  command_line.add_input("--data", data, "A text, plain or compressed, whose bytes in UTF-8 are the tokens");
  command_line.add("--encoding", encoding, encoding_help).by_default("UTF-8");
  command_line.add_input("--tokens", tokens, "In place of --data, a flat file of little-endian uint16 token ids");
  command_line.add("--vocabulary", vocabulary, "Tokens that the model knows")
      .by_default("256, or as many as --tokens uses");
  command_line.add("--held-out-windows", held_out_windows,
                   "Evaluate at most this many windows of the file's last tenth");
  command_line.add("--sample", sample, "At the end, generate this many tokens", 0);
  command_line.add("--prompt", prompt, "What the sample starts with: text, or ids with --tokens")
      .by_default("the first token of the data");
  command_line.add("--temperature", temperature, "Of the sample; 0 always takes the likeliest token");
}

TokenFile TextFlags::open(Job& job) const {
  require(tokens.empty() || data == gcide_path, "give --data or --tokens, not both");
  require(tokens.empty() || encoding.empty(), "--encoding is for the text of --data, not for --tokens");
  const std::string& path = tokens.empty() ? data : tokens;
  TokenFile file(path, tokens.empty() ? TokenFile::Format::bytes : TokenFile::Format::uint16, encoding);
  job.spares(tokens.empty() ? "--data" : "--tokens", {path});
  if (job.compares_data()) job.fix(Job::training_data, file.fingerprint());
  job.fix("--tokens", tokens.empty() ? "not given" : "given");
  return file;
}

int64_t TextFlags::vocabulary_for(const TokenFile& file) const {
  if (vocabulary) return *vocabulary;
  return tokens.empty() ? 256 : file[file.position_of_largest()] + 1;
}

void train_language_model(Job& job, const TextFlags& flags, const TokenFile& file, const LanguageModel& model,
                          const std::function<NamedTensors()>& exported) {
  if (model.vocabulary < (flags.tokens.empty() ? 1 << 8 : 1 << 16)) {
    const int64_t position = file.position_of_largest();
    require<FileError>(file[position] < model.vocabulary,
                       "{}: token number {} is {}, outside the model's vocabulary of {}", file.path(), position,
                       file[position], model.vocabulary);
  }
  const std::vector<int64_t> prompt = prompt_tokens(flags, file, model.vocabulary);
  job.fix("--context", std::to_string(model.context));
  const auto windows = TokenWindows::split(file, model.context, !job.flags().no_shuffle, flags.held_out_windows);
  const DataLoader data{job.world(), windows.training, job.training_batches()};
  const DataLoader held_out{job.world(), windows.held_out, job.evaluation_batches()};

  const Task task{
      .forward = [&](const Batch& batch) { return model.network(batch["tokens"]); },
      .loss = [](const Variable& logits, const Batch& batch) { return nn::cross_entropy(logits, batch["labels"]); }};
  const Trainer trainer = job.trainer(model.network, job.optimizer(model.network, data.steps_per_epoch()), task);
  trainer.fit(data, job.length());
  job.save(model.network, trainer.parallel(), task, data.epoch(0), exported ? exported() : NamedTensors{});
  job.finish(model.network, trainer.parallel(), trainer.evaluate(held_out.epoch(0)));
  if (flags.sample > 0 && job.world().rank() == 0) job.say(continuation(job, flags, model, prompt));
}

}  // namespace paddle_dp::models
