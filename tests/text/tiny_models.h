#pragma once

#include <nlohmann/json.hpp>
#include <paddle_dp/encoder.h>

// Models of the published architectures, small enough for any test.
namespace paddle_dp::test {

inline nlohmann::json added_tokens(const std::vector<std::string>& names) {
  nlohmann::json tokens = nlohmann::json::array();
  for (const std::string& name : names) tokens.push_back({{"content", name}, {"special", true}, {"normalized", false}});
  return tokens;
}

/// Byte-level BPE. A byte's id is its value, the merges give " c" = 256, "at" = 257 and " cat" = 258, and "<end>" is
/// 259.
inline nlohmann::json tiny_bpe() {
  nlohmann::json vocabulary{{"Ġc", 256}, {"at", 257}, {"Ġcat", 258}};
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const int code = (byte > 32 && byte < 127) || (byte > 160 && byte != 173) ? byte : spare++;
    const std::string wide{static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 63))};
    vocabulary[code < 128 ? std::string(1, static_cast<char>(code)) : wide] = byte;
  }
  return {{"added_tokens", added_tokens({"<end>"})},
          {"pre_tokenizer", {{"type", "ByteLevel"}, {"add_prefix_space", false}}},
          {"decoder", {{"type", "ByteLevel"}}},
          {"model", {{"vocab", vocabulary}, {"merges", {"Ġ c", "a t", "Ġc at"}}}}};
}

inline nlohmann::json tiny_wordpiece() {
  nlohmann::json vocabulary;
  for (const char* token : {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad",    "film", "##s", "a",
                            "very",  ",",     ".",     "\"",    "cafe",   "un",   "##like", "##ly", "中",  "文"})
    vocabulary.emplace(token, vocabulary.size());
  return {{"added_tokens", added_tokens({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"})},
          {"normalizer", {{"type", "BertNormalizer"}}},
          {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
          {"post_processor", {{"type", "BertProcessing"}, {"cls", {"[CLS]", 2}}, {"sep", {"[SEP]", 3}}}},
          {"decoder", {{"type", "WordPiece"}}},
          {"model", {{"vocab", vocabulary}, {"max_input_chars_per_word", 100}}}};
}

inline Tokenizer tokenizer_of(const nlohmann::json& file) { return Tokenizer::parse(file.dump()); }

/// Without weights. A language model's vocabulary is large enough for its loss to be made in blocks.
inline Pretrained tiny_description(const std::string& type, const nlohmann::json& changes = nlohmann::json::object()) {
  nlohmann::json config{
      {"model_type", type}, {"eos_token_id", 259}, {"max_position_embeddings", 48}, {"n_positions", 48}};
  for (const char* key : {"hidden_size", "n_embd", "dim"}) config[key] = 16;
  for (const char* key : {"intermediate_size", "hidden_dim"}) config[key] = 24;
  for (const char* key : {"num_hidden_layers", "n_layer", "n_layers", "num_attention_heads", "n_head", "n_heads"})
    config[key] = 2;
  const bool is_encoder = type.find("bert") != std::string::npos || type == "ernie";
  config.update({{"vocab_size", is_encoder ? 20 : 1030},
                 {"num_key_value_heads", 1},
                 {"sliding_window", 3},
                 {"initializer_range", 0.3}});
  config.update(changes);
  return {.source = type,
          .config = config.dump(),
          .files = {{"tokenizer.json", (is_encoder ? tiny_wordpiece() : tiny_bpe()).dump()}}};
}

inline Pretrained tiny_language_model(const std::string& type,
                                      const nlohmann::json& changes = nlohmann::json::object()) {
  const Pretrained description = tiny_description(type, changes);
  return description.updated(*LanguageModel::create(description, {}, Generator{1}));
}

inline Pretrained tiny_encoder(const std::string& type, const EncoderHead& head = {}) {
  const Pretrained description = tiny_description(type);
  return description.updated(Encoder::create(description, head, {}, Generator{1}));
}

}  // namespace paddle_dp::test
