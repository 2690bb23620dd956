// Byte-pair encoding (Sennrich and others, 2016). A word starts as its characters. The neighbours whose merge comes
// first in the file are joined, again and again.
#include <span>

#include "models/text/tokenizer/merge_queue.h"
#include "models/text/tokenizer/stages.h"
#include "models/text/tokenizer/unicode.h"

namespace paddle_dp::tokenizing {
namespace {

class Bpe {
 public:
  Bpe(const Json& description, const Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        inner_prefix_(value_or<std::string>(description, "continuing_subword_prefix", "")),
        final_suffix_(value_or<std::string>(description, "end_of_word_suffix", "")),
        fuses_unknown_(value_or(description, "fuse_unk", false)),
        falls_back_to_bytes_(value_or(description, "byte_fallback", false)),
        prefers_whole_words_(value_or(description, "ignore_merges", false)) {
    require(value_or(description, "dropout", 0.0) == 0, "has BPE dropout, which is not supported");
    if (const Json& token = member(description, "unk_token"); !token.is_null())
      unknown_ = vocabulary.at(token.get<std::string>());
    int32_t priority = 0;
    for (const Json& merge : description.at("merges")) add_merge(merge, priority++);
  }

  void operator()(std::string_view word, std::vector<int64_t>& ids) const {
    if (const auto whole = prefers_whole_words_ ? vocabulary_.find(word) : std::nullopt) return ids.push_back(*whole);
    const size_t first = ids.size();
    append_characters(word, ids);
    merge_all(std::span(ids).subspan(first));
    ids.erase(std::remove(ids.begin() + static_cast<ptrdiff_t>(first), ids.end(), merged_away), ids.end());
  }

 private:
  static constexpr int64_t merged_away = -1;
  struct Merge {
    int32_t priority, result;
  };

  // It is "left right", or a list of the two.
  void add_merge(const Json& merge, int32_t priority) {
    std::string left = merge.is_string() ? merge : merge.at(0);
    const size_t gap = left.find(' ');
    if (merge.is_string() && left.starts_with("#version")) return;
    require(!merge.is_string() || gap != std::string::npos, "has the merge '{:.80}', which is not two tokens", left);
    const std::string right = merge.is_string() ? left.substr(gap + 1) : merge.at(1).get<std::string>();
    if (merge.is_string()) left.resize(gap);
    const std::string joined = left + right.substr(std::min(inner_prefix_.size(), right.size()));
    const int32_t first = vocabulary_.at(left), second = vocabulary_.at(right);
    merges_[key_of(first, second)] = {priority, vocabulary_.at(joined)};
  }

  static int64_t key_of(int64_t left, int64_t right) { return left * Vocabulary::most_tokens + right; }

  // Without an unknown token, a character that the vocabulary lacks is left out.
  void append_characters(std::string_view word, std::vector<int64_t>& ids) const {
    bool follows_unknown = false;
    std::string token;
    for (size_t start = 0, end = 0; start < word.size(); start = end) {
      next_character(word, end);
      token.assign(start > 0 ? inner_prefix_ : std::string_view()).append(word.substr(start, end - start));
      if (end == word.size()) token += final_suffix_;
      const std::optional<int32_t> id = vocabulary_.find(token);
      if (id) ids.push_back(*id);
      const bool is_unknown = !id && !(falls_back_to_bytes_ && vocabulary_.append_bytes(token, ids));
      if (is_unknown && unknown_ && !(fuses_unknown_ && follows_unknown)) ids.push_back(*unknown_);
      follows_unknown = is_unknown;
    }
  }

  void merge_all(std::span<int64_t> symbols) const {
    const auto count = static_cast<int32_t>(symbols.size());
    struct Neighbours {
      int32_t previous, next;
    };
    std::vector<Neighbours> links(count);
    for (int32_t i = 0; i < count; ++i) links[i] = {i - 1, i + 1};
    const auto merge_at = [&](int32_t left) -> const Merge* {
      if (left < 0 || symbols[left] == merged_away || links[left].next == count) return nullptr;
      const auto found = merges_.find(key_of(symbols[left], symbols[links[left].next]));
      return found == merges_.end() ? nullptr : &found->second;
    };
    MergeQueue candidates(count);
    const auto offer = [&](int32_t left) {
      if (const Merge* merge = merge_at(left)) candidates.push({merge->priority, left});
    };
    for (int32_t i = 0; i < count; ++i) offer(i);
    while (const std::optional<MergeQueue::Candidate> next = candidates.pop()) {
      const auto [priority, left] = *next;
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->priority != priority) continue;  // One of the two has changed since the offer.
      const int32_t right = links[left].next;
      symbols[left] = merge->result;
      symbols[right] = merged_away;
      links[left].next = links[right].next;
      if (links[left].next < count) links[links[left].next].previous = left;
      offer(links[left].previous);
      offer(left);
    }
  }

  const Vocabulary& vocabulary_;
  absl::flat_hash_map<int64_t, Merge> merges_;
  std::optional<int32_t> unknown_;
  std::string inner_prefix_, final_suffix_;
  bool fuses_unknown_, falls_back_to_bytes_, prefers_whole_words_;
};

}  // namespace

WordEncoder make_bpe(const Json& description, Vocabulary& vocabulary) {
  for (const auto& [token, id] : description.at("vocab").items()) vocabulary.add(token, whole_number(id));
  return Bpe(description, vocabulary);
}

}  // namespace paddle_dp::tokenizing
