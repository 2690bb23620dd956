#include <iconv.h>

#include <cstring>
#include <memory>

#include <paddle_dp/programs/datasets/text_decoder.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

iconv_t open_converter(const std::string& encoding) {
  // With a suffix such as //IGNORE, iconv would drop what it cannot convert.
  const auto failed = reinterpret_cast<iconv_t>(-1);
  iconv_t converter = encoding.find('/') == std::string::npos ? iconv_open("UTF-8", encoding.c_str()) : failed;
  require(converter != failed, "--encoding is '{}', which is neither '{}' nor a name that `iconv --list` gives",
          encoding, raw_bytes);
  return converter;
}

bool is_ascii(std::string_view bytes) {
  uint64_t bits = 0;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    bits |= word;
  }
  for (const unsigned char byte : bytes) bits |= byte;
  return (bits & 0x8080808080808080) == 0;
}

int64_t line_ends_in(std::string_view text) {
  int64_t count = 0;
  for (size_t end = text.find('\n'); end != std::string::npos; end = text.find('\n', end + 1)) ++count;
  return count;
}

class TextDecoder {
 public:
  TextDecoder(ByteSource source, const std::string& encoding, StrayBytes strays, std::string path)
      : source_(std::move(source)),
        encoding_(encoding.empty() ? "UTF-8" : encoding),
        path_(std::move(path)),
        passes_rare_strays_(encoding.empty() && strays == StrayBytes::rare),
        converter_(open_converter(encoding_), iconv_close) {}

  size_t read_some(std::span<char> buffer) {
    while (given_ == text_.size() && !ended_) decode_block();
    const size_t count = text_.copy(buffer.data(), buffer.size(), given_);
    given_ += count;
    return count;
  }

 private:
  static constexpr size_t block_bytes = 64 << 10;
  static constexpr int64_t bytes_per_stray = 1'000'000;

  void decode_block() {
    lines_ += line_ends_in(text_);
    text_.clear();
    given_ = 0;
    const size_t kept = stored_.size();
    stored_.resize(kept + block_bytes);
    const size_t count = source_(std::span(stored_).subspan(kept));
    stored_.resize(kept + count);
    total_ += static_cast<int64_t>(count);
    ended_ = count < block_bytes;
    if (encoding_ == "UTF-8" && is_ascii(stored_)) {
      text_.swap(stored_);
    } else {
      convert();
    }
    for (size_t zero = text_.find('\0'); zero != std::string::npos; zero = text_.find('\0', zero + 1))
      count_stray(0, zero);
    if (ended_ && strays_ > total_ / bytes_per_stray) throw FileError(complaint_);
  }

  // Leaves a character that the block's end has split in `stored_`.
  void convert() {
    char* in = stored_.data();
    size_t in_left = stored_.size();
    while (in_left > 0) {
      const int status = append_converted(&in, &in_left);
      if (status == EINVAL && !ended_) break;
      if (status == 0 || status == E2BIG) continue;
      count_stray(*in, text_.size());
      text_ += *in++;
      --in_left;
    }
    stored_.erase(0, stored_.size() - in_left);
    if (ended_) append_converted(nullptr, nullptr);  // Some converters hold a letter back, in case an accent follows.
  }

  // Returns iconv's error number, or 0.
  int append_converted(char** in, size_t* in_left) {
    const size_t used = text_.size();
    size_t room = block_bytes;
    text_.resize(used + room);
    char* out = &text_[used];
    const int status = iconv(converter_.get(), in, in_left, &out, &room) == static_cast<size_t>(-1) ? errno : 0;
    text_.resize(text_.size() - room);
    return status;
  }

  void count_stray(unsigned char byte, size_t place) {
    if (strays_++ == 0) {
      complaint_ = fmt::format(
          "{}: line {}: is not {} text: it has the byte {:#04x}. Name the file's encoding with --encoding, such as "
          "--encoding {}",
          path_, lines_ + line_ends_in(std::string_view(text_).substr(0, place)) + 1, encoding_, byte,
          byte == 0 || byte >= 0xFE ? "UTF-16" : "WINDOWS-1252 or GB18030");
    }
    // The share is known only at the end, but a long file in another encoding need not be read that far.
    constexpr int64_t most_ahead = 1000;
    if (!passes_rare_strays_ || strays_ > most_ahead + total_ / bytes_per_stray) throw FileError(complaint_);
  }

  ByteSource source_;
  std::string encoding_, path_;
  bool passes_rare_strays_;
  std::unique_ptr<void, int (*)(iconv_t)> converter_;
  std::string stored_, text_;
  size_t given_ = 0;  // Of `text_`.
  bool ended_ = false;
  int64_t total_ = 0, lines_ = 0, strays_ = 0;
  std::string complaint_;  // About the first stray byte.
};

}  // namespace

ByteSource decoded(ByteSource source, const std::string& encoding, StrayBytes strays, const std::string& path) {
  if (encoding == raw_bytes) return source;
  return [decoder = std::make_shared<TextDecoder>(std::move(source), encoding, strays, path)](std::span<char> buffer) {
    return fill_buffer(buffer, [&](std::span<char> rest) { return decoder->read_some(rest); });
  };
}

}  // namespace paddle_dp::models
