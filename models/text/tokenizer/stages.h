#pragma once

#include <functional>

#include "models/text/json.h"
#include "models/text/tokenizer/vocabulary.h"

// The stages of a tokenizer, in the order in which they run. Each is made from its part of tokenizer.json, which may
// be null, and throws `InvalidArgument` if that asks for something unknown. All text is valid UTF-8.
namespace paddle_dp::tokenizing {

using Normalizer = std::function<std::string(std::string)>;
Normalizer make_normalizer(const Json& description);
/// SentencePiece's table of replacements.
Normalizer make_precompiled_normalizer(const Json& description);

/// A piece of text that is not empty.
struct Word {
  std::string_view text;
  /// Whether it is at the very start of the input.
  bool is_first = false;
};
using WordSink = std::function<void(Word)>;
/// The file's `pre_tokenizer`. No token spans two of the words that it gives to the sink.
using Splitter = std::function<void(Word, const WordSink&)>;
Splitter make_splitter(const Json& description);

/// The file's `model`, which appends the ids of one word. Each fills `vocabulary`, which must outlive it.
using WordEncoder = std::function<void(std::string_view word, std::vector<int64_t>& ids)>;
WordEncoder make_bpe(const Json& description, Vocabulary& vocabulary);
WordEncoder make_wordpiece(const Json& description, Vocabulary& vocabulary);
WordEncoder make_unigram(const Json& description, Vocabulary& vocabulary);

/// Rewrites tokens, which are then joined without a gap.
using Decoder = std::function<void(std::vector<std::string>& tokens)>;
Decoder make_decoder(const Json& description);

/// What SentencePiece's models put for a space, for the splitter and the decoder alike.
struct Metaspace {
  explicit Metaspace(const Json& description);

  std::string mark;
  /// Which words get a mark in front: "always", "first" or "never".
  std::string prepend;
};

[[noreturn]] inline void refuse_component(std::string_view stage, std::string_view type) {
  fail("has the {} '{:.80}', which is not supported", stage, type);
}

/// The stages that a `Sequence` lists under `key`.
template <class Stage>
std::vector<Stage> stages_in(const Json& description, const char* key, Stage (*make)(const Json&)) {
  constexpr size_t most_stages = 64;
  const Json& list = description.at(key);
  require(list.size() <= most_stages, "has {} {} in a row, and the limit is {}", list.size(), key, most_stages);
  std::vector<Stage> stages;
  for (const Json& part : list) stages.push_back(make(part));
  return stages;
}

}  // namespace paddle_dp::tokenizing
