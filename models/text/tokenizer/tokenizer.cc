#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_join.h>
#include <paddle_dp/tokenizer.h>

#include "models/text/tokenizer/added_tokens.h"
#include "models/text/tokenizer/template.h"
#include "models/text/tokenizer/unicode.h"
#include "runtime/base/file.h"
#include "runtime/base/utf8.h"
#include "runtime/core/stored_file.h"

namespace paddle_dp {
namespace {

// Older files do not name the type of their model.
tokenizing::WordEncoder make_word_encoder(const Json& model, tokenizing::Vocabulary& vocabulary) {
  const char* implied = "WordLevel";
  if (model.contains("max_input_chars_per_word")) implied = "WordPiece";
  if (model.at("vocab").is_array()) implied = "Unigram";
  if (model.contains("merges")) implied = "BPE";
  const auto type = value_or<std::string>(model, "type", implied);
  if (type == "BPE") return make_bpe(model, vocabulary);
  if (type == "WordPiece") return make_wordpiece(model, vocabulary);
  if (type != "Unigram") tokenizing::refuse_component("model", type);
  return make_unigram(model, vocabulary);
}

}  // namespace

struct Tokenizer::Pipeline {
  explicit Pipeline(const Json& file)
      : normalize(tokenizing::make_normalizer(member(file, "normalizer"))),
        split(tokenizing::make_splitter(member(file, "pre_tokenizer"))),
        encode_word(make_word_encoder(file.at("model"), model_vocabulary)),
        decode(tokenizing::make_decoder(member(file, "decoder"))) {
    for (const Json& token : member(file, "added_tokens")) add_token(token);
    frame.emplace(member(file, "post_processor"), size());
  }

  // As in Hugging Face's library, a token that the model lacks gets the next free id, whatever the file says.
  void add_token(const Json& description) {
    const std::string content = description.at("content");
    if (content.empty()) return;
    const int32_t id = id_of(content).value_or(size());
    added_vocabulary.add(content, id);
    if (value_or(description, "special", false)) special_ids.insert(id);
    if (!value_or(description, "normalized", false)) return added_before_normalizing.add(description, content, id);
    added_after_normalizing.add(description, normalized_spellings[id] = normalize(content), id);
  }

  int64_t size() const { return std::max(model_vocabulary.size(), added_vocabulary.size()); }
  std::optional<int32_t> id_of(std::string_view token) const {
    const std::optional<int32_t> added = added_vocabulary.find(token);
    return added ? added : model_vocabulary.find(token);
  }
  std::string_view token_of(int64_t id) const {
    if (const auto found = normalized_spellings.find(id); found != normalized_spellings.end()) return found->second;
    const auto& tokens = (id < model_vocabulary.size() ? model_vocabulary : added_vocabulary).tokens();
    return id >= 0 && id < std::ssize(tokens) ? tokens[id] : std::string_view();
  }

  // Without the template.
  EncodedText tokens_of(std::string_view text) const {
    require(text.size() <= longest_text, "a text has {} bytes, and the tokenizer takes at most {} MiB at once",
            text.size(), longest_text >> 20U);
    if (!tokenizing::is_utf8(text)) return tokens_of(valid_utf8(text));
    EncodedText result;
    const auto end_word = [&] {
      if (result.starts_word.size() < result.ids.size()) result.starts_word.push_back(true);
      result.starts_word.resize(result.ids.size(), false);
    };
    const std::function on_added = [&](int32_t id) {
      result.ids.push_back(id);
      end_word();
    };
    const tokenizing::WordSink on_word = [&](tokenizing::Word word) {
      encode_word(word.text, result.ids);
      end_word();
    };
    added_before_normalizing.split({text, true}, on_added, [&](tokenizing::Word raw) {
      added_after_normalizing.split({normalize(std::string(raw.text)), raw.is_first}, on_added,
                                    [&](tokenizing::Word rest) { split(rest, on_word); });
    });
    return result;
  }

  tokenizing::Vocabulary model_vocabulary, added_vocabulary;
  absl::flat_hash_set<int64_t> special_ids;
  absl::flat_hash_map<int64_t, std::string> normalized_spellings;
  tokenizing::AddedTokens added_before_normalizing, added_after_normalizing;
  tokenizing::Normalizer normalize;
  tokenizing::Splitter split;
  tokenizing::WordEncoder encode_word;
  std::optional<tokenizing::Template> frame;
  tokenizing::Decoder decode;
};

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  const std::filesystem::path file = is_directory(path) ? path / "tokenizer.json" : path;
  require<FileError>(exists(file) || file == path, "{}: {}", path.string(), lacks_tokenizer);
  return parse(read_small_file(file), file);
}

Tokenizer Tokenizer::parse(std::string_view json, const std::string& name) {
  return reading_file(name, [&] { return Tokenizer(std::make_shared<const Pipeline>(parse_json_object(json))); });
}

EncodedText Tokenizer::encode(std::string_view text, const EncodeOptions& options) const {
  return pipeline_->frame->fill(std::array{pipeline_->tokens_of(text)}, options);
}

EncodedText Tokenizer::encode_pair(std::string_view first, std::string_view second,
                                   const EncodeOptions& options) const {
  return pipeline_->frame->fill(std::array{pipeline_->tokens_of(first), pipeline_->tokens_of(second)}, options);
}

std::string Tokenizer::decode(std::span<const int64_t> ids, const DecodeOptions& options) const {
  std::vector<std::string> tokens;
  for (const int64_t id : ids) {
    const std::string_view token = pipeline_->token_of(id);
    if (!token.empty() && (options.special_tokens || !is_special(id))) tokens.emplace_back(token);
  }
  pipeline_->decode(tokens);
  return absl::StrJoin(tokens, "");
}

int64_t Tokenizer::size() const { return pipeline_->size(); }
std::optional<int64_t> Tokenizer::id_of(std::string_view token) const { return pipeline_->id_of(token); }
bool Tokenizer::is_special(int64_t id) const { return pipeline_->special_ids.contains(id); }

uint64_t Tokenizer::fingerprint() const {
  Checksum checksum;
  for (int64_t id = 0; id < size(); ++id) checksum.add(std::string(pipeline_->token_of(id)) + '\0');
  return checksum.value();
}

}  // namespace paddle_dp
