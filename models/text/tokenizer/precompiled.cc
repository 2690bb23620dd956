// The table is a 32-bit length, a double-array trie of that many bytes in the layout of darts-clone, and then the
// replacements, each ended by a zero byte. A key's value is where its replacement starts.
#include <cstring>

#include <absl/strings/escaping.h>

#include "models/text/tokenizer/stages.h"
#include "models/text/tokenizer/unicode.h"

namespace paddle_dp::tokenizing {
namespace {

class Replacements {
 public:
  explicit Replacements(const std::string& base64) {
    std::string bytes;
    uint32_t trie_bytes = 0;
    require(absl::Base64Unescape(base64, &bytes) && bytes.size() >= sizeof trie_bytes, damaged);
    std::memcpy(&trie_bytes, bytes.data(), sizeof trie_bytes);
    require(trie_bytes >= sizeof(uint32_t) && trie_bytes <= bytes.size() - sizeof trie_bytes, damaged);
    units_.resize(trie_bytes / sizeof(uint32_t));
    std::memcpy(units_.data(), &bytes[sizeof trie_bytes], units_.size() * sizeof(uint32_t));
    texts_ = bytes.substr(sizeof trie_bytes + trie_bytes);
    require(is_utf8(texts_), damaged);
  }

  // Like Hugging Face, and unlike SentencePiece, it replaces a short grapheme whole if any key is a prefix of it.
  void append_grapheme(std::string_view grapheme, std::string& result) const {
    if (const char* whole = grapheme.size() < 6 ? for_shortest_prefix(grapheme) : nullptr) {
      result += whole;
      return;
    }
    for (size_t start = 0, end = 0; start < grapheme.size(); start = end) {
      next_character(grapheme, end);
      const std::string_view character = grapheme.substr(start, end - start);
      const char* replacement = for_shortest_prefix(character);
      result += replacement != nullptr ? replacement : character;
    }
  }

 private:
  static constexpr const char* damaged = "has a damaged precompiled_charsmap";

  uint32_t unit(size_t node) const {
    require(node < units_.size(), damaged);
    return units_[node];
  }
  static size_t offset_of(uint32_t unit) { return size_t{unit >> 10U} << ((unit & 0x200U) >> 6U); }

  // Null if there is none.
  const char* for_shortest_prefix(std::string_view text) const {
    constexpr uint32_t is_value = 1U << 31U, has_leaf = 1U << 8U;
    size_t node = offset_of(unit(0));
    for (const unsigned char byte : text) {
      node ^= byte;
      const uint32_t child = unit(node);
      if (byte == 0 || (child & (is_value | 0xFFU)) != byte) break;
      node ^= offset_of(child);
      if ((child & has_leaf) == 0) continue;
      const size_t start = unit(node) & ~is_value;
      require(start < texts_.size() && !U8_IS_TRAIL(texts_[start]), damaged);
      return &texts_[start];
    }
    return nullptr;
  }

  std::vector<uint32_t> units_;
  std::string texts_;
};

}  // namespace

Normalizer make_precompiled_normalizer(const Json& description) {
  return [table = Replacements(description.at("precompiled_charsmap"))](const std::string& text) {
    std::string result;
    for_each_grapheme(text, [&](std::string_view grapheme) { table.append_grapheme(grapheme, result); });
    return result;
  };
}

}  // namespace paddle_dp::tokenizing
