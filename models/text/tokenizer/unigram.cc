// SentencePiece's unigram model (Kudo, 2018). Each token has a log-probability, and Viterbi's algorithm finds the
// likeliest way to spell a word.
#include "models/text/tokenizer/stages.h"
#include "models/text/tokenizer/trie.h"
#include "models/text/tokenizer/unicode.h"

namespace paddle_dp::tokenizing {
namespace {

class Unigram {
 public:
  Unigram(const Json& description, Vocabulary& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(value_or(description, "unk_id", no_token)),
        falls_back_to_bytes_(value_or(description, "byte_fallback", false)) {
    for (const Json& entry : description.at("vocab")) {
      const std::string token = entry.at(0);
      vocabulary.add(token, std::ssize(scores_));
      tokens_.insert(token, static_cast<int32_t>(scores_.size()));
      scores_.push_back(entry.at(1).get<double>());
    }
    require(!scores_.empty() && unknown_ >= no_token && unknown_ < std::ssize(scores_),
            "has an unk_id outside its vocabulary");
    constexpr double unknown_penalty = 10;
    unknown_score_ = std::ranges::min(scores_) - unknown_penalty;
  }

  void operator()(std::string_view word, std::vector<int64_t>& ids) const {
    const std::vector<Spelling> best = best_spellings(word);
    std::vector<size_t> ends;
    for (size_t end = word.size(); end > 0; end -= best[end].length) {
      if (best[end].id != unknown_ || ends.empty() || best[ends.back()].id != unknown_) ends.push_back(end);
    }
    // Unknown characters in a row have become one token.
    for (size_t start = 0; !ends.empty(); start = ends.back(), ends.pop_back()) {
      const int32_t id = best[ends.back()].id;
      id == unknown_ ? append_unknown(word.substr(start, ends.back() - start), ids) : ids.push_back(id);
    }
  }

 private:
  static constexpr int32_t no_token = -1;

  // Of a word's first bytes, with its last token.
  struct Spelling {
    double score = 0;
    uint32_t length = 0;
    int32_t id = no_token;
  };

  std::vector<Spelling> best_spellings(std::string_view word) const {
    std::vector<Spelling> best(word.size() + 1);
    for (size_t start = 0, end = 0; start < word.size(); start = end) {
      next_character(word, end);
      const auto offer = [&](size_t length, int32_t id, double own_score) {
        const double score = own_score + best[start].score;
        Spelling& rival = best[start + length];
        if (rival.length == 0 || score > rival.score) rival = {score, static_cast<uint32_t>(length), id};
      };
      bool is_known = false;
      tokens_.for_each_prefix(word.substr(start), [&](size_t length, int32_t id) {
        offer(length, id, scores_[id]);
        is_known |= length == end - start;
      });
      if (!is_known) offer(end - start, unknown_, unknown_score_);
    }
    return best;
  }

  void append_unknown(std::string_view text, std::vector<int64_t>& ids) const {
    const Trie::Match match = tokens_.longest_prefix(text);
    if (match.length == text.size()) return ids.push_back(match.value);
    if (falls_back_to_bytes_ && vocabulary_.append_bytes(text, ids)) return;
    require(unknown_ != no_token, "the tokenizer has no token for '{:.20}', and none for unknown text", text);
    ids.push_back(unknown_);
  }

  const Vocabulary& vocabulary_;
  Trie tokens_;
  std::vector<double> scores_;
  int32_t unknown_;
  double unknown_score_ = 0;
  bool falls_back_to_bytes_;
};

}  // namespace

WordEncoder make_unigram(const Json& description, Vocabulary& vocabulary) { return Unigram(description, vocabulary); }

}  // namespace paddle_dp::tokenizing
