#pragma once

#include "models/text/tokenizer/stages.h"
#include "models/text/tokenizer/trie.h"

namespace paddle_dp::tokenizing {

/// Tokens such as `[MASK]` and `<|endoftext|>`, which are found in a text before it is split into words.
class AddedTokens {
 public:
  /// `description` is an entry of the file's `added_tokens`, and `text` what is searched for.
  void add(const Json& description, std::string_view text, int32_t id);

  /// Gives the tokens and the text between them to the two sinks, in order. Of tokens that overlap, the leftmost
  /// counts, and of those the longest.
  void split(Word whole, const std::function<void(int32_t)>& on_token, const WordSink& on_text) const;

 private:
  struct Token {
    int32_t id;
    bool only_as_word, takes_space_before, takes_space_after;
  };

  std::vector<Token> tokens_;
  Trie index_;
};

}  // namespace paddle_dp::tokenizing
