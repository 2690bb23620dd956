#include <climits>
#include <clocale>
#include <cwchar>
#include <cwctype>
#include <numeric>
#include <unordered_map>

#include <paddle_dp/programs/datasets/corpus.h>
#include <paddle_dp/programs/datasets/text_decoder.h>

#include "models/datasets/input_file.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

// While one exists, the calling thread's wide-character functions speak UTF-8.
class Utf8Locale {
 public:
  Utf8Locale() = default;
  Utf8Locale(const Utf8Locale&) = delete;
  Utf8Locale& operator=(const Utf8Locale&) = delete;
  ~Utf8Locale() { freelocale(uselocale(outer_)); }

 private:
  locale_t outer_ = uselocale(newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr));
};

// Numbers the words in the order in which they first appear.
class WordSplitter {
 public:
  void take(char byte) {
    if (static_cast<unsigned char>(byte) < 0x80) {
      const char lower = static_cast<char>(byte | 0x20);
      state_ = {};
      return lower >= 'a' && lower <= 'z' ? append({&lower, 1}) : end_word();
    }
    wchar_t letter = 0;
    const size_t status = std::mbrtowc(&letter, &byte, 1, &state_);
    if (status == static_cast<size_t>(-2)) return;  // More bytes follow.
    state_ = {};
    if (status == static_cast<size_t>(-1) || !belongs_to_word(letter)) return end_word();
    std::array<char, MB_LEN_MAX> bytes{};
    append({bytes.data(), std::wcrtomb(bytes.data(), static_cast<wchar_t>(std::towlower(letter)), &state_)});
  }

  Corpus finish() {
    end_word();
    return std::move(corpus_);
  }

 private:
  static constexpr size_t longest_word = 256;

  // An accent may be stored apart from its letter.
  bool belongs_to_word(wchar_t letter) const {
    return std::iswalpha(letter) != 0 || (!word_.empty() && std::iswctype(letter, std::wctype("combining")) != 0);
  }

  void append(std::string_view letter) {
    if (word_.size() <= longest_word) word_ += letter;
  }

  void end_word() {
    if (!word_.empty() && word_.size() <= longest_word) {
      const auto [entry, is_new] = numbers_.try_emplace(word_, static_cast<int32_t>(numbers_.size()));
      if (is_new) {
        corpus_.words.push_back(word_);
        corpus_.counts.push_back(0);
      }
      ++corpus_.counts[entry->second];
      corpus_.tokens.push_back(entry->second);
    }
    word_.clear();
  }

  Utf8Locale locale_;
  std::mbstate_t state_{};
  std::string word_;
  std::unordered_map<std::string, int32_t> numbers_;
  Corpus corpus_;
};

Corpus split_into_words(const ByteSource& text) {
  WordSplitter splitter;
  std::string block(1 << 16, '\0');
  while (const size_t count = text(block)) {
    for (const char byte : std::string_view(block.data(), count)) splitter.take(byte);
  }
  return splitter.finish();
}

}  // namespace

Corpus read_corpus(const std::filesystem::path& path, int64_t min_count, const std::string& encoding) {
  const InputFile file(path);
  Corpus all = split_into_words(decoded(file.source(), encoding, StrayBytes::rare, file.path()));
  std::vector<int32_t> order(all.words.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](int32_t word) { return all.counts[word]; });

  Corpus frequent{.tokens = std::move(all.tokens)};
  std::vector<int32_t> renumbered(order.size(), -1);
  for (const int32_t word : order) {
    if (all.counts[word] < min_count) break;
    renumbered[word] = static_cast<int32_t>(frequent.words.size());
    frequent.words.push_back(std::move(all.words[word]));
    frequent.counts.push_back(all.counts[word]);
  }
  require<FileError>(frequent.words.size() >= 2,
                     "{}: has {} word(s) that occur {} times or more; use more text, or lower --min-count", file.path(),
                     frequent.words.size(), min_count);
  for (int32_t& token : frequent.tokens) token = renumbered[token];
  std::erase(frequent.tokens, -1);
  return frequent;
}

}  // namespace paddle_dp::models
