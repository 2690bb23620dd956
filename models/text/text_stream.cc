#include <algorithm>

#include <paddle_dp/tokenizer.h>

namespace paddle_dp {

TextStream::TextStream(Tokenizer tokenizer, std::span<const int64_t> context) : tokenizer_(std::move(tokenizer)) {
  const std::span<const int64_t> last = context.last(std::min<size_t>(context.size(), 8));
  recent_.assign(last.begin(), last.end());
  given_ = recent_.size();
}

std::string TextStream::add(int64_t id) {
  recent_.push_back(id);
  return tokenizer_.decode(recent_).ends_with("\uFFFD") ? "" : finish();
}

// A decoder treats the first token apart, so new tokens are decoded behind the ones before, whose text is then dropped.
std::string TextStream::finish() {
  const size_t old_length = tokenizer_.decode(std::span(recent_).first(given_)).size();
  const std::string text = tokenizer_.decode(recent_);
  if (text.size() <= old_length) return "";
  recent_.erase(recent_.begin(), recent_.begin() + static_cast<ptrdiff_t>(given_));
  given_ = recent_.size();
  return text.substr(old_length);
}

}  // namespace paddle_dp
