#include "models/text/tokenizer/added_tokens.h"

#include "models/text/tokenizer/unicode.h"

namespace paddle_dp::tokenizing {
namespace {

bool is_in_words(UChar32 character) {
  return u_isUAlphabetic(character) != 0 || u_hasBinaryProperty(character, UCHAR_JOIN_CONTROL) != 0 ||
         (U_GET_GC_MASK(character) & (U_GC_M_MASK | U_GC_ND_MASK | U_GC_PC_MASK)) != 0;
}

bool is_whole_word(std::string_view text, size_t start, size_t end) {
  return (start == 0 || !is_in_words(previous_character(text, start))) &&
         (end == text.size() || !is_in_words(next_character(text, end)));
}

}  // namespace

void AddedTokens::add(const Json& description, std::string_view text, int32_t id) {
  index_.insert(text, static_cast<int32_t>(tokens_.size()));
  tokens_.push_back({id, value_or(description, "single_word", false), value_or(description, "lstrip", false),
                     value_or(description, "rstrip", false)});
}

void AddedTokens::split(Word whole, const std::function<void(int32_t)>& on_token, const WordSink& on_text) const {
  const std::string_view text = whole.text;
  size_t done = 0;
  const auto give_text_up_to = [&](size_t end) {
    if (end > done) on_text({text.substr(done, end - done), whole.is_first && done == 0});
  };
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    const Trie::Match match = index_.longest_prefix(text.substr(start));
    end = start + std::max<size_t>(match.length, 1);
    if (match.length == 0) continue;
    const Token& token = tokens_[match.value];
    if (token.only_as_word && !is_whole_word(text, start, end)) continue;
    if (start > done)
      give_text_up_to(token.takes_space_before ? done + start_of_space(text.substr(done), start - done) : start);
    on_token(token.id);
    if (end > done) done = token.takes_space_after ? end_of_space(text, end) : end;
  }
  give_text_up_to(text.size());
}

}  // namespace paddle_dp::tokenizing
