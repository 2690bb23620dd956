#include <algorithm>
#include <memory>
#include <utility>

#include <paddle_dp/programs/datasets/lines.h>
#include <paddle_dp/programs/datasets/text_decoder.h>

#include "runtime/base/check.h"

namespace paddle_dp::models {

TextSource TextSource::in_memory(std::string name, std::string text) {
  const auto kept = std::make_shared<const std::string>(std::move(text));
  return {std::move(name), std::ssize(*kept), [kept] {
            return [kept, done = size_t{0}](std::span<char> buffer) mutable {
              const size_t count = kept->copy(buffer.data(), buffer.size(), done);
              done += count;
              return count;
            };
          }};
}

LineReader::LineReader(const TextSource& source) : name_(source.name), read_(source.open()) {
  read_more();
  require<FileError>(!buffer_.starts_with("\xFF\xFE") && !buffer_.starts_with("\xFE\xFF"),
                     "{}: is UTF-16 text; save it as UTF-8", name_);
  require<FileError>(unread().substr(0, 256).find('\0') == std::string::npos,
                     "{}: is not UTF-8 text: it has zero bytes", name_);
  if (buffer_.starts_with(byte_order_mark)) start_ = byte_order_mark.size();
  if (buffer_.find('\n') == std::string::npos && buffer_.find('\r') < buffer_.size() - 1) line_end_ = '\r';
}

bool LineReader::read_more() {
  constexpr size_t least_block = 64 << 10;
  buffer_.erase(0, std::exchange(start_, 0));
  const size_t kept = buffer_.size();
  buffer_.resize(kept + std::max(kept, least_block));
  buffer_.resize(kept + read_(std::span(buffer_).subspan(kept)));
  return buffer_.size() > kept;
}

std::optional<std::string_view> LineReader::next() {
  size_t end = unread().find(line_end_);
  while (end == std::string::npos && unread().size() <= longest_line && read_more()) end = unread().find(line_end_);
  if (unread().empty()) return std::nullopt;
  std::string_view line = unread().substr(0, end);
  ++number_;
  require<FileError>(line.size() <= longest_line, "{}: line {}: is longer than the limit of {} MiB", name_, number_,
                     longest_line >> 20);
  start_ = std::min(start_ + line.size() + 1, buffer_.size());
  while (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

std::string_view LineReader::peek() {
  for (std::optional<std::string_view> line = next(); line; line = next()) {
    if (trimmed(*line).empty()) continue;
    start_ = line->data() - buffer_.data();
    --number_;
    return *line;
  }
  return {};
}

bool LineReader::has_line_waiting() const {
  return unread().find(line_end_, unread().find_first_not_of(" \t\r\n")) != std::string::npos;
}

TextSource LineReader::head() {
  constexpr int wanted_lines = 100;
  size_t end = 0;
  for (int lines = 0; lines < wanted_lines;) {
    if (const size_t next_end = unread().find(line_end_, end); next_end != std::string::npos) {
      lines += next_end > end + 1;
      end = next_end + 1;
    } else if (unread().size() > longest_line) {
      if (end == 0) end = unread().size();
      break;
    } else if (!read_more()) {
      end = unread().size();
      break;
    }
  }
  return TextSource::in_memory(name_, std::string(unread().substr(0, end)));
}

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

std::string_view take_word(std::string_view& text) {
  const char* start = text.begin();
  while (start != text.end() && is_blank(*start)) ++start;
  const char* end = start;
  while (end != text.end() && !is_blank(*end)) ++end;
  text = {end, text.end()};
  return {start, end};
}

std::string folded(std::string_view text) {
  std::string result(trimmed(text));
  for (char& letter : result) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return result;
}

std::string shown(std::string_view text) {
  constexpr size_t longest = 60;
  std::string start(text.substr(0, longest));
  std::ranges::replace_if(
      start, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  return fmt::format("'{}{}'", start, text.size() > longest ? "..." : "");
}

}  // namespace paddle_dp::models
