#include "models/text/encoder_job/masked_windows.h"

#include <cmath>

#include <paddle_dp/language_model.h>
#include <paddle_dp/programs/fingerprint.h>

#include "models/text/job/corpus_tokens.h"
#include "runtime/base/check.h"
#include "runtime/base/range.h"

namespace paddle_dp::models {
namespace {

// U+4000 to U+9FFF, which take three bytes each.
bool is_short_chinese_word(std::string_view text) {
  if (text.size() % 3 != 0 || text.size() < 6 || text.size() > 3 * WordTokens::longest_word) return false;
  for (size_t i = 0; i < text.size(); i += 3) {
    if (const auto lead = static_cast<unsigned char>(text[i]); lead < 0xE4 || lead > 0xE9) return false;
  }
  return true;
}

EncodedText encode_with_chinese_words(const Tokenizer& tokenizer, std::string_view text) {
  EncodedText all;
  size_t done = 0;
  const auto encode_up_to = [&](size_t end, bool is_one_word) {
    if (end == done) return;
    const EncodedText part = tokenizer.encode(text.substr(done, end - done), {.special_tokens = false});
    all.ids.insert(all.ids.end(), part.ids.begin(), part.ids.end());
    for (size_t i = 0; i < part.ids.size(); ++i) all.starts_word.push_back(is_one_word ? i == 0 : part.starts_word[i]);
    done = end;
  };
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(" \n", start), text.size());
    if (!is_short_chinese_word(text.substr(start, end - start))) continue;
    encode_up_to(start > 0 && text[start - 1] == ' ' ? start - 1 : start, /*is_one_word=*/false);
    encode_up_to(end, /*is_one_word=*/true);
  }
  encode_up_to(text.size(), /*is_one_word=*/false);
  return all;
}

}  // namespace

WordTokens::WordTokens(const TextInput& text, const Tokenizer& tokenizer) {
  require<FileError>(!text.holds_json_lines(), "{}: holds JSON lines, and --task mlm reads plain text", text.path());
  encode_in_pieces(text, std::bind_front(encode_with_chinese_words, tokenizer), [&](const EncodedText& piece) {
    ids.insert(ids.end(), piece.ids.begin(), piece.ids.end());
    starts_word.insert(starts_word.end(), piece.starts_word.begin(), piece.starts_word.end());
  });
  constexpr size_t fewest = 10;
  require<FileError>(ids.size() >= fewest, "{}: has {} tokens, and needs at least {}", text.path(), ids.size(), fewest);
}

std::string WordTokens::fingerprint() const {
  return fingerprint_of(Tensor::wrap(const_cast<int32_t*>(ids.data()), {std::ssize(ids)}, int32));
}

MaskedWindows::MaskedWindows(std::shared_ptr<const WordTokens> text, Tokenizer tokenizer, const MaskingOptions& options,
                             int64_t first, int64_t last, int64_t most_windows)
    : text_(std::move(text)), tokenizer_(std::move(tokenizer)), options_(options), first_(first), last_(last) {
  const std::string mask = tokenizer_.decode({&options.mask_id, 1}, {.special_tokens = true});
  const std::vector<int64_t> framed = tokenizer_.encode(mask).ids;
  const auto middle = std::ranges::find(framed, options.mask_id);
  require(middle != framed.end(), "the tokenizer does not have its mask token {} among its added tokens", mask);
  before_.assign(framed.begin(), middle);
  after_.assign(middle + 1, framed.end());
  length_ = options.max_tokens - std::ssize(before_) - std::ssize(after_);
  require(length_ > 0, "--max-tokens {} leaves no room beside the special tokens", options.max_tokens);
  windows_ = std::min((last - first + length_ - 1) / length_, most_windows);
}

TokenSample MaskedWindows::masked_window(int64_t window, Generator rng) const {
  const int64_t start = first_ + window * length_, count = std::min(length_, last_ - start);
  TokenSample sample{before_};
  sample.tokens.insert(sample.tokens.end(), text_->ids.begin() + start, text_->ids.begin() + start + count);
  sample.tokens.insert(sample.tokens.end(), after_.begin(), after_.end());
  sample.marks.assign(sample.tokens.size(), ignored_label);

  std::vector<Range> words;  // By their places in the sample.
  for (int64_t i = 0, end = 0; i < count; i = end) {
    for (end = i + 1; end < count && !text_->starts_word[start + end];) ++end;
    const int64_t step = options_.whole_words && end - i <= int64_t{WordTokens::longest_word} ? end - i : 1;
    for (; i < end; i += step) {
      if (!tokenizer_.is_special(text_->ids[start + i])) words.push_back({std::ssize(before_) + i, step});
    }
  }
  int64_t wanted = std::max<int64_t>(std::llround(options_.rate * static_cast<double>(count)), 1);
  for (const int64_t chosen : rng.permutation(std::ssize(words))) {
    const Range word = words[chosen];
    const double fate = rng.uniform();
    for (int64_t i = word.first; i < word.first + word.length; ++i) {
      sample.marks[i] = sample.tokens[i];
      if (fate < 0.9)
        sample.tokens[i] = static_cast<int32_t>(fate < 0.8 ? options_.mask_id : rng.below(tokenizer_.size()));
    }
    wanted -= word.length;
    if (wanted <= 0) break;
  }
  return sample;
}

NamedTensors MaskedWindows::load(const LoadRequest& request) const {
  std::vector<TokenSample> samples;
  for (const int64_t id : request.ids) samples.push_back(masked_window(id, request.rng.fork(id)));
  return packed(samples, Marks::labels);
}

}  // namespace paddle_dp::models
