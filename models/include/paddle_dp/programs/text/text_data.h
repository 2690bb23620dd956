#pragma once

#include <paddle_dp/pretrained.h>
#include <paddle_dp/programs/datasets/token_file.h>
#include <paddle_dp/programs/job.h>

namespace paddle_dp::models {

class Completions;

struct SampleFlags {
  int64_t length = 0;
  std::string prompt;
  std::optional<double> temperature, repetition_penalty;
  int64_t top_k = 0, beams = 1;
  double top_p = 1, length_penalty = 1;

  void add_to(CommandLine& command_line);
};

struct TextFlags {
  std::string data, encoding, tokens;
  std::optional<int64_t> vocabulary;
  int64_t held_out_windows = 2048;
  SampleFlags sample;

  void add_to(CommandLine& command_line);
};

/// What a model that predicts the next token learns from: one row of tokens, or prompts with their completions, or
/// nothing if it only generates.
class TextData {
 public:
  /// Collective. A `stored` model decides how text becomes tokens: by its tokenizer, or else as bytes.
  TextData(Job& job, const TextFlags& flags, const std::optional<Pretrained>& stored = {});

  bool is_empty() const { return !file_ && !completions_; }
  bool has_completions() const { return completions_ != nullptr; }
  /// The longest context that leaves something to hold out.
  int64_t longest_context() const;
  /// That of `--vocabulary`, or else the smallest that suits the data.
  int64_t vocabulary() const;
  /// For the weights' metadata.
  Pretrained::Metadata notes() const;

  /// Batches have "tokens" and, one further on, "labels". They are [n, context], or else packed with "offsets".
  struct Split {
    std::shared_ptr<const Dataset> training, held_out;
  };
  /// Collective. Throws if a token is outside the model's `vocabulary`.
  Split split(Job& job, int64_t vocabulary, int64_t context) const;

  std::vector<int64_t> prompt(int64_t vocabulary) const;
  const std::vector<int64_t>& end_tokens() const { return end_tokens_; }
  /// That of the flag, or else the model's.
  double repetition_penalty() const { return flags_.sample.repetition_penalty.value_or(1); }
  /// Empty if the tokens are bytes, or mere numbers.
  const std::optional<Tokenizer>& tokenizer() const { return tokenizer_; }
  bool is_bytes() const { return is_bytes_; }

 private:
  void open_tokens(const std::optional<Pretrained>& stored);
  void open_text(const std::string& path);
  std::vector<int64_t> tokens_of_prompt() const;

  TextFlags flags_;
  std::optional<Tokenizer> tokenizer_;
  bool is_bytes_ = false;
  std::vector<int64_t> end_tokens_;
  std::optional<TokenFile> file_;
  std::shared_ptr<const Completions> completions_;
};

}  // namespace paddle_dp::models
