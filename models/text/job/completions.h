#pragma once

#include <paddle_dp/tokenizer.h>

#include "models/text/job/text_input.h"
#include "models/text/job/token_samples.h"

namespace paddle_dp::models {

/// JSON lines with a "prompt" and a "completion", as tokens.
class Completions {
 public:
  /// Each completion is followed by `end_token`, so that the model learns to stop.
  Completions(const TextInput& input, const Tokenizer& tokenizer, std::optional<int64_t> end_token);

  /// Each has at most `context` tokens, and labels only for its completion. One that is too long loses the start of its
  /// prompt, down to half the context, and then the end of its completion.
  std::vector<TokenSample> samples(int64_t context) const;

 private:
  struct Pair {
    std::vector<int32_t> prompt, completion;
  };
  std::vector<Pair> pairs_;
};

}  // namespace paddle_dp::models
