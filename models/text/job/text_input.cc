#include "models/text/job/text_input.h"

#include <paddle_dp/programs/datasets/text_decoder.h>

#include "models/datasets/input_file.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

ByteSource with_plain_line_ends(ByteSource source) {
  return [source = std::move(source), follows_return = std::make_shared<bool>(false)](std::span<char> buffer) {
    return fill_buffer(buffer, [&](std::span<char> rest) {
      size_t kept = 0;
      for (size_t count = 1; kept == 0 && count > 0;) {
        count = source(rest);
        for (const char byte : rest.first(count)) {
          if (!std::exchange(*follows_return, byte == '\r') || byte != '\n') rest[kept++] = byte == '\r' ? '\n' : byte;
        }
      }
      return kept;
    });
  };
}

// Whether `text` starts with these characters, with any white space before and between them.
bool starts_with_marks(std::string_view text, std::string_view marks) {
  for (const char mark : marks) {
    const size_t at = text.find_first_not_of(" \t\n");
    if (at == std::string::npos || text[at] != mark) return false;
    text.remove_prefix(at + 1);
  }
  return true;
}

}  // namespace

TextInput::TextInput(const std::string& path, const std::string& encoding) : path_(path), start_(4096, '\0') {
  require(encoding != raw_bytes, "--encoding {} is for a model of bytes, and this one has a tokenizer", raw_bytes);
  const ByteSource text = with_plain_line_ends(decoded(InputFile(path).source(), encoding, StrayBytes::rare, path));
  start_.resize(text(start_));
  if (start_.starts_with(byte_order_mark)) start_.erase(0, byte_order_mark.size());
  source_ = [start = TextSource::in_memory("", start_).open(), text](std::span<char> buffer) {
    const size_t count = start(buffer);
    return count + text(buffer.subspan(count));
  };
}

bool TextInput::holds_json_lines() const {
  require<FileError>(!starts_with_marks(start_, R"([{")"),
                     "{}: is one JSON array, and needs an object on each line; `jq -c '.[]'` converts it", path_);
  return starts_with_marks(start_, R"({")") ||
         std::filesystem::path(path_).filename().string().find(".jsonl") != std::string::npos;
}

LineReader TextInput::lines() const {
  return LineReader({path_, 0, [this] { return source_; }});
}

std::string TextInput::read_all() const {
  std::string all, block(1 << 16, '\0');
  while (const size_t count = source_(block)) all.append(block, 0, count);
  return all;
}

}  // namespace paddle_dp::models
