// BERT's WordPiece: a word is cut from the left into the longest tokens that fit. If that fails, all of it is unknown.
#include "models/text/tokenizer/stages.h"
#include "models/text/tokenizer/trie.h"
#include "models/text/tokenizer/unicode.h"

namespace paddle_dp::tokenizing {

WordEncoder make_wordpiece(const Json& description, Vocabulary& vocabulary) {
  const auto prefix = value_or<std::string>(description, "continuing_subword_prefix", "##");
  Trie starts, continuations;
  for (const auto& [token, id] : description.at("vocab").items()) {
    vocabulary.add(token, whole_number(id));
    starts.insert(token, id.get<int32_t>());
    if (token.starts_with(prefix)) continuations.insert(token.substr(prefix.size()), id.get<int32_t>());
  }
  return [starts = std::move(starts), continuations = std::move(continuations),
          unknown = vocabulary.at(value_or<std::string>(description, "unk_token", "[UNK]")),
          longest_word = value_or<int64_t>(description, "max_input_chars_per_word", 100)](std::string_view word,
                                                                                          std::vector<int64_t>& ids) {
    const size_t first = ids.size();
    const bool is_too_long = std::ranges::count_if(word, [](char byte) { return !U8_IS_TRAIL(byte); }) > longest_word;
    while (!is_too_long && !word.empty()) {
      const Trie::Match match = (ids.size() == first ? starts : continuations).longest_prefix(word);
      if (match.length == 0) break;
      ids.push_back(match.value);
      word.remove_prefix(match.length);
    }
    if (word.empty()) return;
    ids.resize(first);
    ids.push_back(unknown);
  };
}

}  // namespace paddle_dp::tokenizing
