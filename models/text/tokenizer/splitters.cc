#include <map>

#include "models/text/tokenizer/pattern.h"
#include "models/text/tokenizer/stages.h"
#include "models/text/tokenizer/unicode.h"

namespace paddle_dp::tokenizing {
namespace {

// What becomes of the delimiters at which a word is split.
enum class Delimiters { removed, isolated, merged_with_previous, merged_with_next, contiguous };

Delimiters delimiters_of(const Json& description) {
  const std::map<std::string, Delimiters> named{{"Removed", Delimiters::removed},
                                                {"Isolated", Delimiters::isolated},
                                                {"MergedWithPrevious", Delimiters::merged_with_previous},
                                                {"MergedWithNext", Delimiters::merged_with_next},
                                                {"Contiguous", Delimiters::contiguous}};
  const auto name = value_or<std::string>(description, "behavior", "Isolated");
  if (!named.contains(name)) refuse_component("split behavior", name);
  return named.at(name);
}

bool stay_together(Delimiters rule, bool first_is_delimiter, bool second_is_delimiter) {
  if (rule == Delimiters::contiguous) return first_is_delimiter == second_is_delimiter;
  if (rule == Delimiters::merged_with_previous) return !first_is_delimiter && second_is_delimiter;
  return rule == Delimiters::merged_with_next && first_is_delimiter && !second_is_delimiter;
}

// Matches single characters, as a `Pattern` would.
struct CharacterClass {
  void for_each_match(std::string_view text, const auto& visit) const {
    for (size_t start = 0, end = 0; start < text.size(); start = end) {
      if (contains(next_character(text, end))) visit(start, end);
    }
  }
  bool (*contains)(UChar32);
};

// With `inverted`, the delimiters are what lies between the matches.
template <class Matcher>
Splitter split_at(Matcher matcher, Delimiters rule, bool inverted = false) {
  return [=](Word word, const WordSink& sink) {
    size_t start = 0, end = 0;  // Of the piece that is being collected.
    bool ends_in_delimiter = false;
    const auto flush = [&] {
      if (end > start && !(rule == Delimiters::removed && ends_in_delimiter))
        sink({word.text.substr(start, end - start), word.is_first && start == 0});
      start = end;
    };
    const auto extend_to = [&](size_t place, bool is_delimiter) {
      if (place == end) return;
      if (!stay_together(rule, ends_in_delimiter, is_delimiter)) flush();
      end = place;
      ends_in_delimiter = is_delimiter;
    };
    matcher.for_each_match(word.text, [&](size_t first, size_t last) {
      extend_to(first, inverted);
      extend_to(last, !inverted);
    });
    extend_to(word.text.size(), inverted);
    flush();
  };
}

void keep_whole(Word word, const WordSink& sink) { sink(word); }

Splitter chained(Splitter first, Splitter second) {
  return [first = std::move(first), second = std::move(second)](Word word, const WordSink& sink) {
    first(word, [&](Word part) { second(part, sink); });
  };
}

bool is_space(UChar32 character) { return u_isUWhiteSpace(character) != 0; }
bool is_numeral(UChar32 character) { return (U_GET_GC_MASK(character) & U_GC_N_MASK) != 0; }
bool is_punctuation(UChar32 character) {
  return was_in_category(character, character < 0x80 ? U_GC_P_MASK | U_GC_S_MASK : U_GC_P_MASK, 8);
}

Splitter byte_level_splitter(const Json& description) {
  constexpr std::string_view gpt2_words =
      R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
  const Splitter split = value_or(description, "use_regex", true)
                             ? split_at(Pattern::regex(gpt2_words), Delimiters::isolated)
                             : keep_whole;
  return [split, adds_space = value_or(description, "add_prefix_space", true)](Word word, const WordSink& sink) {
    const std::string spaced = adds_space && !word.text.starts_with(' ') ? ' ' + std::string(word.text) : "";
    if (!spaced.empty()) word.text = spaced;
    split(word, [&](Word part) { sink({bytes_as_characters(part.text), part.is_first}); });
  };
}

Splitter metaspace_splitter(const Json& description) {
  const Metaspace space(description);
  const Splitter split = value_or(description, "split", true)
                             ? split_at(Pattern::literal(space.mark), Delimiters::merged_with_next)
                             : keep_whole;
  return [space, split](Word word, const WordSink& sink) {
    std::string text = map_characters(word.text, [&](UChar32 character, std::string& result) {
      character == ' ' ? void(result += space.mark) : append_character(result, character);
    });
    const bool prepends = space.prepend == "always" || (space.prepend == "first" && word.is_first);
    if (prepends && !text.starts_with(space.mark)) text.insert(0, space.mark);
    split({text, word.is_first}, sink);
  };
}

}  // namespace

Metaspace::Metaspace(const Json& description)
    : mark(description.at("replacement")), prepend(value_or<std::string>(description, "prepend_scheme", "always")) {
  require(!mark.empty(), "has a Metaspace without a replacement");
  if (prepend != "always" && prepend != "first" && prepend != "never") refuse_component("prepend_scheme", prepend);
  if (!value_or(description, "add_prefix_space", true)) prepend = "never";
}

Splitter make_splitter(const Json& description) {
  if (description.is_null()) return keep_whole;
  const std::string type = description.at("type");
  const auto at_spaces = [] { return split_at(CharacterClass{is_space}, Delimiters::removed); };
  const auto at_punctuation = [&] { return split_at(CharacterClass{is_punctuation}, delimiters_of(description)); };
  if (type == "ByteLevel") return byte_level_splitter(description);
  if (type == "Metaspace") return metaspace_splitter(description);
  if (type == "BertPreTokenizer") return chained(at_spaces(), at_punctuation());
  if (type == "WhitespaceSplit") return at_spaces();
  if (type == "Punctuation") return at_punctuation();
  if (type == "Whitespace") {
    const std::string_view in_words = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control})";
    return split_at(Pattern::regex(fmt::format(R"([{0}]+|[^{0}\s]+)", in_words)), Delimiters::removed, true);
  }
  if (type == "Digits") {
    return split_at(CharacterClass{is_numeral},
                    value_or(description, "individual_digits", false) ? Delimiters::isolated : Delimiters::contiguous);
  }
  if (type == "Split") {
    return split_at(Pattern::of(description.at("pattern")), delimiters_of(description),
                    value_or(description, "invert", false));
  }
  if (type != "Sequence") refuse_component("pre_tokenizer", type);
  Splitter all = keep_whole;
  for (Splitter& stage : stages_in(description, "pretokenizers", make_splitter))
    all = chained(std::move(all), std::move(stage));
  return all;
}

}  // namespace paddle_dp::tokenizing
