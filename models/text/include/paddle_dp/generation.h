#pragma once

#include <functional>

#include <paddle_dp/language_model.h>

/// @file
/// Generating tokens: greedily, by sampling, or by beam search.

namespace paddle_dp {

struct GenerationOptions {
  /// Without the prompt.
  int64_t max_tokens = 20;
  /// Generation ends at any of these, which is then the last token of the result.
  std::vector<int64_t> end_tokens{};
  /// Above 1, it makes the tokens of the prompt and of the text so far less likely (Keskar and others, 2019).
  double repetition_penalty = 1;

  /// 0 always takes the likeliest token. Otherwise the logits are divided by it, and a token is drawn.
  double temperature = 0;
  /// The draw is among this many of the likeliest, or among all for 0.
  int64_t top_k = 0;
  /// Of those, it is among the fewest whose probabilities reach this share.
  double top_p = 1;
  Generator rng{0};

  /// More than 1 is beam search, which draws nothing, so it needs a temperature of 0.
  int64_t beams = 1;
  static constexpr int64_t most_beams = 1024;
  /// A finished beam's log-probability is divided by its length to this power, so a larger one favours longer texts.
  double length_penalty = 1;

  /// The most tokens that the model sees. Past it, each token costs a whole pass over the newest ones.
  std::optional<int64_t> context{};
  /// Gets each token as soon as it is certain. In beam search, that is at the end.
  std::function<void(int64_t token)> on_token{};
};

/// Takes int64[beams, length] on the CPU: the tokens that the cache has not seen. Gives the logits of the next token,
/// as [beams, vocabulary]. A model that leaves the cache empty gets all the tokens every time.
using NextLogits = std::function<Variable(const Tensor& ids, KeyValueCache& cache)>;

/// The tokens that follow `prompt`, which must not be empty. Put the model into evaluation mode first.
std::vector<int64_t> generate(const NextLogits& next_logits, std::span<const int64_t> prompt,
                              const GenerationOptions& options = {});

/// The same, in evaluation mode, with the model's positions as the default context.
std::vector<int64_t> generate(const LanguageModel& model, std::span<const int64_t> prompt,
                              GenerationOptions options = {});

/// The model must outlive the result.
NextLogits next_logits_of(const LanguageModel& model);

}  // namespace paddle_dp
