#pragma once

#include <paddle_dp/tokenizer.h>

#include "models/text/job/text_input.h"
#include "models/text/job/token_samples.h"

namespace paddle_dp::models {

/// A text as tokens, with where its words start.
struct WordTokens {
  /// A word is what the tokenizer splits off. Chinese has no spaces of its own, so up to `longest_word` Chinese
  /// characters between two spaces count as a word too.
  WordTokens(const TextInput& text, const Tokenizer& tokenizer);
  /// In tokens. A longer one, such as a whole Chinese sentence, is masked token by token.
  static constexpr size_t longest_word = 8;

  std::string fingerprint() const;

  std::vector<int32_t> ids;
  std::vector<bool> starts_word;
};

struct MaskingOptions {
  int64_t mask_id = 0;
  /// With the special tokens.
  int64_t max_tokens = 128;
  double rate = 0.15;
  bool whole_words = true;
};

/// Windows of a text that follow one another, each in the tokenizer's template. Some of a window's words are chosen,
/// and their tokens are its labels. As in BERT, 80% of those words are masked, 10% become random tokens, and 10% stay.
/// The choice depends on the seed, the epoch and the window.
class MaskedWindows : public Dataset {
 public:
  /// Of the tokens from `first` up to `last`, and at most `most_windows`.
  MaskedWindows(std::shared_ptr<const WordTokens> text, Tokenizer tokenizer, const MaskingOptions& options,
                int64_t first, int64_t last, int64_t most_windows = INT64_MAX);

  int64_t size() const override { return windows_; }
  NamedTensors load(const LoadRequest& request) const override;

 private:
  TokenSample masked_window(int64_t window, Generator rng) const;

  std::shared_ptr<const WordTokens> text_;
  Tokenizer tokenizer_;
  MaskingOptions options_;
  std::vector<int32_t> before_, after_;  // The template's tokens.
  int64_t first_, last_, length_ = 0, windows_ = 0;
};

}  // namespace paddle_dp::models
