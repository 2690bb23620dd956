#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <paddle_dp/programs/datasets/byte_source.h>

namespace paddle_dp::models {

/// The most cells in a row of any table.
inline constexpr int64_t most_columns = 1 << 14;

/// Text that can be read again and again.
struct TextSource {
  std::string name;
  int64_t stored_bytes = 0;
  std::function<ByteSource()> open;

  static TextSource in_memory(std::string name, std::string text);
};

/// The lines of UTF-8 text, without a byte-order mark or line ends. Failures are thrown as `FileError`.
class LineReader {
 public:
  static constexpr size_t longest_line = 16 << 20;

  explicit LineReader(const TextSource& source);

  /// Valid until the next call.
  std::optional<std::string_view> next();
  /// Of the last line given, from 1.
  int64_t number() const { return number_; }
  const std::string& name() const { return name_; }

  /// A copy of the first hundred lines or so. Call it before `next`.
  TextSource head();
  /// The next line that is not blank, which `next` will give again. Valid until then.
  std::string_view peek();
  bool has_line_waiting() const;

 private:
  std::string_view unread() const { return std::string_view(buffer_).substr(start_); }
  bool read_more();

  std::string name_;
  ByteSource read_;
  std::string buffer_;
  size_t start_ = 0;
  char line_end_ = '\n';
  int64_t number_ = 0;
};

inline bool is_blank(char letter) { return letter == ' ' || letter == '\t'; }
std::string_view trimmed(std::string_view text);
/// Removes the first word from `text` and returns it; it is empty if there is none.
std::string_view take_word(std::string_view& text);
/// Trimmed and in lower case, as names are compared.
std::string folded(std::string_view text);
/// Quoted, cut short and without control characters, for a message.
std::string shown(std::string_view text);

}  // namespace paddle_dp::models
