#include <sstream>

#include <paddle_dp/programs/datasets/corpus.h>
#include <paddle_dp/programs/datasets/text_decoder.h>
#include <paddle_dp/programs/datasets/token_windows.h>
#include <paddle_dp/programs/text/text_data.h>

#include "models/text/job/completions.h"
#include "models/text/job/corpus_tokens.h"
#include "models/text/json.h"

namespace paddle_dp::models {
namespace {

constexpr int64_t byte_values = 256;

// Empty unless the text is nothing but numbers.
std::vector<int64_t> ids_in(const std::string& text) {
  std::vector<int64_t> ids;
  std::istringstream numbers(text);
  for (int64_t id = 0; numbers >> id;) ids.push_back(id);
  return numbers.eof() ? ids : std::vector<int64_t>{};
}

bool was_trained_on_bytes(const Pretrained& stored) {
  return stored.notes.contains("tokens") && stored.notes.at("tokens") == raw_bytes;
}

// With the tokenizer's own end token first, if that is one of them.
std::vector<int64_t> end_tokens_of(const Pretrained& stored, const Tokenizer& tokenizer) {
  std::vector<int64_t> ids = stored.end_tokens();
  std::erase_if(ids, [&](int64_t id) { return id < 0 || id >= tokenizer.size(); });
  const std::optional<int64_t> own = tokenizer.id_of(stored.special_token("eos_token").value_or(""));
  std::stable_partition(ids.begin(), ids.end(), [&](int64_t id) { return id == own; });
  return ids;
}

}  // namespace

void TextFlags::add_to(CommandLine& command_line) {
  command_line.add_input("--data", data, "A text, plain or compressed. Without a tokenizer, its bytes are the tokens")
      .by_default(gcide_path);
  command_line.add("--encoding", encoding, encoding_help).by_default("UTF-8");
  command_line.add_input("--tokens", tokens,
                         "In place of --data, a file of paddle-dp-tokenize, or of bare little-endian uint16 ids");
  command_line.add("--vocabulary", vocabulary, "Tokens that the model knows")
      .by_default("256, or as many as --tokens uses");
  command_line.add("--held-out-windows", held_out_windows,
                   "Evaluate at most this many samples of the file's last tenth");
  sample.add_to(command_line);
}

TextData::TextData(Job& job, const TextFlags& flags, const std::optional<Pretrained>& stored) : flags_(flags) {
  require(flags.tokens.empty() || flags.data.empty(), "give --data or --tokens, not both");
  require(flags.tokens.empty() || flags.encoding.empty(), "--encoding is for the text of --data, not for --tokens");
  const bool has_tokenizer = stored && stored->has_tokenizer() && !was_trained_on_bytes(*stored);
  const bool names_data = !flags.data.empty() || !flags.tokens.empty();
  const bool names_length = job.flags().steps || job.flags().epochs;
  require(names_data || names_length || !has_tokenizer || flags.sample.length > 0,
          "give --data to fine-tune {}, or --sample to generate text with it", job.start().source);
  const bool trains = names_length ? job.flags().steps != 0 && job.flags().epochs != 0 : !has_tokenizer;
  require(names_data || trains || !has_tokenizer || !job.start().is_restored,
          "give the run's --data to go on from its checkpoint, or name {} as --init to only use its weights",
          job.start().source);
  const bool is_wide = stored && value_or(parse_json_object(stored->config), "vocab_size", 0.0) > byte_values;
  const bool needs_data =
      names_data || trains || job.start().is_restored || (flags.sample.length == 0 && !is_wide && !job.only_exports());

  if (!flags.tokens.empty()) {
    open_tokens(has_tokenizer ? stored : std::nullopt);
  } else if (has_tokenizer) {
    tokenizer_ = stored->tokenizer();
  } else if (needs_data || flags.sample.length > 0 || !is_wide) {
    is_bytes_ = true;
    require<FileError>(
        !is_wide || was_trained_on_bytes(*stored) || job.start().resumes || flags.encoding == raw_bytes,
        "{}: {}. Without one, give ids with --tokens, or --encoding bytes if the model's tokens are bytes",
        job.start().source, lacks_tokenizer);
  }
  if (stored && !is_bytes_) end_tokens_ = tokenizer_ ? end_tokens_of(*stored, *tokenizer_) : stored->end_tokens();
  if (stored && flags.sample.length > 0)
    flags_.sample.repetition_penalty = flags.sample.repetition_penalty.value_or(stored->repetition_penalty());
  if (!needs_data) return;
  const std::string path = !flags.tokens.empty() ? flags.tokens : flags.data.empty() ? gcide_path : flags.data;
  job.spares(flags.tokens.empty() ? "--data" : "--tokens", {path});
  if (flags.tokens.empty()) open_text(path);
  if (file_ && tokenizer_) job.say(fmt::format("{} has {} tokens", path, file_->size()));
  if (file_ && job.compares_data()) job.fix(Job::training_data, file_->fingerprint());
  job.fix("--tokens", flags.tokens.empty() ? "not given" : "given");
}

void TextData::open_tokens(const std::optional<Pretrained>& stored) {
  const std::optional<TokenFileHeader>& header = file_.emplace(flags_.tokens, TokenFile::Format::ids).header();
  const bool samples_text = flags_.sample.length > 0 && ids_in(flags_.sample.prompt).empty();
  if (!stored || !(header || samples_text)) return;
  tokenizer_ = stored->tokenizer();
  require<FileError>(
      !header || header->tokenizer == tokenizer_->fingerprint(),
      "{}: was made with another tokenizer than that of {}; run paddle-dp-tokenize with that folder as --model",
      flags_.tokens, stored->source);
}

void TextData::open_text(const std::string& path) {
  require<FileError>(!TokenFileHeader::starts(path), "{}: is a token file; give it as --tokens", path);
  if (!tokenizer_) {
    file_.emplace(path, TokenFile::Format::bytes, flags_.encoding);
  } else if (const TextInput text(path, flags_.encoding); text.holds_json_lines()) {
    completions_ = std::make_shared<Completions>(text, *tokenizer_,
                                                 end_tokens_.empty() ? std::nullopt : std::optional(end_tokens_[0]));
  } else {
    file_ = tokens_of_text(*tokenizer_, text);
  }
}

int64_t TextData::longest_context() const {
  return file_ ? std::max<int64_t>(file_->size() - file_->size() * 9 / 10 - 1, 1) : INT64_MAX;
}

int64_t TextData::vocabulary() const {
  if (flags_.vocabulary || flags_.tokens.empty()) return flags_.vocabulary.value_or(byte_values);
  return file_->header() ? file_->header()->vocabulary : (*file_)[file_->position_of_largest()] + 1;
}

Pretrained::Metadata TextData::notes() const {
  return is_bytes_ ? Pretrained::Metadata{{"tokens", raw_bytes}} : Pretrained::Metadata{};
}

TextData::Split TextData::split(Job& job, int64_t vocabulary, int64_t context) const {
  job.fix("--context", std::to_string(context));
  if (completions_) {
    std::vector<TokenSample> training = completions_->samples(context);
    const int64_t count = std::ssize(training), cut = std::ranges::count_if(training, &TokenSample::was_cut);
    require<FileError>(count >= 2, "{}: has one sample, but needs another to hold out", flags_.data);
    const int64_t held_out = std::clamp<int64_t>(count / 10, 1, flags_.held_out_windows);
    job.say(fmt::format("{} has {} prompts and completions; the last {} are held out, and {} were cut at --context {}",
                        flags_.data, count, held_out, cut, context));
    job.add_to_report("texts_cut", std::to_string(cut));
    const auto rest =
        std::make_shared<TokenSamples>(std::vector(training.end() - held_out, training.end()), Marks::labels);
    training.resize(count - held_out);
    return {std::make_shared<TokenSamples>(std::move(training), Marks::labels), rest};
  }
  const int64_t most_ids = file_->header() ? file_->header()->vocabulary : is_bytes_ ? byte_values : 1 << 16;
  if (vocabulary < most_ids) {
    const int64_t position = file_->position_of_largest();
    require<FileError>((*file_)[position] < vocabulary,
                       "{}: token number {} is {}, outside the model's vocabulary of {}", file_->path(), position,
                       (*file_)[position], vocabulary);
  }
  const auto windows = TokenWindows::split(*file_, context, !job.flags().no_shuffle, flags_.held_out_windows);
  return {std::make_shared<TokenWindows>(windows.training), std::make_shared<TokenWindows>(windows.held_out)};
}

std::vector<int64_t> TextData::tokens_of_prompt() const {
  const std::string& text = flags_.sample.prompt;
  std::vector<int64_t> tokens = tokenizer_ ? tokenizer_->encode(text).ids : ids_in(text);
  if (is_bytes_) {
    tokens.clear();
    for (const unsigned char byte : text) tokens.push_back(byte);
  }
  require(tokenizer_ || text.empty() || !tokens.empty(),
          "with --tokens and no tokenizer, --prompt takes ids with spaces between them, not '{}'", text);
  if (!tokens.empty()) return tokens;
  if (file_) return {(*file_)[0]};
  require(is_bytes_ || !end_tokens_.empty(), "--sample needs a --prompt, as the model has no token that starts a text");
  return {is_bytes_ ? '\n' : end_tokens_[0]};
}

std::vector<int64_t> TextData::prompt(int64_t vocabulary) const {
  std::vector<int64_t> tokens = tokens_of_prompt();
  for (const int64_t id : tokens)
    require(id >= 0 && id < vocabulary, "--prompt has the token {}, outside the vocabulary of {}", id, vocabulary);
  return tokens;
}

}  // namespace paddle_dp::models
