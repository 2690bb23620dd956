#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include <absl/container/flat_hash_map.h>

namespace paddle_dp::tokenizing {

/// Finds the keys that a text starts with.
class Trie {
 public:
  /// `value` is not negative. It replaces that of an equal key. An empty key is never found.
  void insert(std::string_view key, int32_t value) {
    uint32_t node = root;
    for (const unsigned char byte : key) {
      uint32_t& next = node == root ? first_level_[byte] : children_[edge(node, byte)];
      if (next == root) {
        next = static_cast<uint32_t>(values_.size());
        values_.push_back(-1);
      }
      node = next;
    }
    values_[node] = value;
  }

  /// Calls `visit(length, value)` for each, the shortest first.
  template <class Visit>
  void for_each_prefix(std::string_view text, const Visit& visit) const {
    uint32_t node = text.empty() ? root : first_level_[static_cast<unsigned char>(text[0])];
    for (size_t length = 1; node != root; ++length) {
      if (values_[node] >= 0) visit(length, values_[node]);
      if (length == text.size()) return;
      const auto next = children_.find(edge(node, text[length]));
      node = next == children_.end() ? root : next->second;
    }
  }

  struct Match {
    size_t length = 0;  ///< 0 if there is none.
    int32_t value = -1;
  };
  Match longest_prefix(std::string_view text) const {
    Match longest;
    for_each_prefix(text, [&](size_t length, int32_t value) { longest = {length, value}; });
    return longest;
  }

 private:
  static constexpr uint32_t root = 0;  // No node has it as a child, so it also means "none".
  static uint64_t edge(uint32_t node, unsigned char byte) { return uint64_t{node} << 8U | byte; }

  std::array<uint32_t, 256> first_level_{};
  absl::flat_hash_map<uint64_t, uint32_t> children_;
  std::vector<int32_t> values_{-1};
};

}  // namespace paddle_dp::tokenizing
