#pragma once

#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "runtime/base/check.h"

namespace paddle_dp::tokenizing {

/// Tokens and their ids.
class Vocabulary {
 public:
  static constexpr int64_t most_tokens = 1 << 22;
  /// In bytes. It bounds the search at each place of a text.
  static constexpr size_t longest_token = 4096;

  void add(const std::string& token, int64_t id) {
    require(id >= 0 && id < most_tokens, "has the id {}, and ids must be from 0 to {}", id, most_tokens - 1);
    require(token.size() <= longest_token, "has a token of {} bytes, and the limit is {}", token.size(), longest_token);
    ids_[token] = static_cast<int32_t>(id);
    if (id >= size()) tokens_.resize(id + 1);
    tokens_[id] = token;
  }

  std::optional<int32_t> find(std::string_view token) const {
    const auto found = ids_.find(absl::string_view(token.data(), token.size()));
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }
  int32_t at(std::string_view token) const {
    const std::optional<int32_t> id = find(token);
    require(id.has_value(), "needs the token '{:.80}', which is not in its vocabulary", token);
    return *id;
  }

  /// Appends the tokens `<0x41>` and so on that spell `text`. If one is missing, it appends none and returns false.
  bool append_bytes(std::string_view text, std::vector<int64_t>& ids) const {
    const size_t before = ids.size();
    for (const unsigned char byte : text) {
      if (const std::optional<int32_t> id = find(fmt::format("<0x{:02X}>", byte))) ids.push_back(*id);
    }
    if (ids.size() - before < text.size()) ids.resize(before);
    return ids.size() > before;
  }

  int64_t size() const { return std::ssize(tokens_); }
  /// By id. An unused id has an empty token.
  const std::vector<std::string>& tokens() const { return tokens_; }

 private:
  absl::flat_hash_map<std::string, int32_t> ids_;
  std::vector<std::string> tokens_;
};

}  // namespace paddle_dp::tokenizing
