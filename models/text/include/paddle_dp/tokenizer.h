#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// @file
/// Text to token ids and back, by a `tokenizer.json` of Hugging Face's.

namespace paddle_dp {

struct EncodeOptions {
  /// Whether to add the tokens of the file's template, such as BERT's `[CLS]` and `[SEP]`.
  bool special_tokens = true;
  /// With the special tokens. The end of a text is cut, and of a pair the longer text first. The padding and truncation
  /// that the file itself may ask for are never applied.
  std::optional<int64_t> max_tokens{};
};

/// Each vector has an entry for each token.
struct EncodedText {
  std::vector<int64_t> ids;
  /// The template's segment numbers: for BERT, 1 in the second text of a pair.
  std::vector<int64_t> types;
  /// False for a token that continues the word of the one before.
  std::vector<bool> starts_word;
  /// Whether `max_tokens` has cost any tokens.
  bool was_cut = false;
};

struct DecodeOptions {
  bool special_tokens = false;
};

/// A shared handle, which any number of threads may use at once. Text is UTF-8; other bytes count as U+FFFD.
class Tokenizer {
 public:
  /// In bytes, for one call.
  static constexpr size_t longest_text = 1 << 28;

  /// `path` is the file or a model's folder. Throws `FileError`, also for a component that is not supported.
  static Tokenizer load(const std::filesystem::path& path);
  /// From the file's contents. Errors call it `name`.
  static Tokenizer parse(std::string_view json, const std::string& name = "tokenizer.json");

  EncodedText encode(std::string_view text, const EncodeOptions& options = {}) const;
  EncodedText encode_pair(std::string_view first, std::string_view second, const EncodeOptions& options = {}) const;
  /// Ids that have no token, as in the padded end of a model's vocabulary, give no text.
  std::string decode(std::span<const int64_t> ids, const DecodeOptions& options = {}) const;

  /// One more than the largest id.
  int64_t size() const;
  /// `token` is spelt as in the file.
  std::optional<int64_t> id_of(std::string_view token) const;
  bool is_special(int64_t id) const;
  /// A hash of the tokens in the order of their ids.
  uint64_t fingerprint() const;

 private:
  struct Pipeline;
  explicit Tokenizer(std::shared_ptr<const Pipeline> pipeline) : pipeline_(std::move(pipeline)) {}

  std::shared_ptr<const Pipeline> pipeline_;
};

/// Decodes tokens as they are generated. It holds text back while a character is incomplete.
class TextStream {
 public:
  /// `context` are the tokens before the first one, which decide whether it starts with a space.
  explicit TextStream(Tokenizer tokenizer, std::span<const int64_t> context = {});

  /// The text that this token completes, which may be none.
  std::string add(int64_t id);
  /// What is still held back.
  std::string finish();

 private:
  Tokenizer tokenizer_;
  std::vector<int64_t> recent_;
  size_t given_ = 0;  // How many of `recent_` have had their text returned.
};

}  // namespace paddle_dp
