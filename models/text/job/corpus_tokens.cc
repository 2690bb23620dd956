#include "models/text/job/corpus_tokens.h"

#include "models/text/job/in_parallel.h"
#include "runtime/base/check.h"

namespace paddle_dp::models {
namespace {

constexpr size_t piece_bytes = 1 << 18;
constexpr size_t context_bytes = 256;

// One piece ends at `end`, and the next starts at `start`.
struct Cut {
  size_t end, start;
};

bool keeps_tokens(std::string_view text, Cut cut, const PieceEncoder& encode) {
  const auto at_character = [&](size_t place) {
    while (place > 0 && (text[place] & 0xC0) == 0x80) --place;
    return place;
  };
  const size_t first = at_character(cut.end - context_bytes), last = at_character(cut.start + context_bytes);
  std::vector<int64_t> joined = encode(text.substr(first, cut.end - first)).ids;
  std::ranges::copy(encode(text.substr(cut.start, last - cut.start)).ids, std::back_inserter(joined));
  return joined == encode(text.substr(first, last - first)).ids;
}

// Tries the first few ends of words in the stretch of `piece_bytes` that starts at `from`. A space goes with the next
// word for most tokenizers, a line end may go with the last, and some put a space before every text themselves.
std::optional<Cut> find_cut(std::string_view text, size_t from, const PieceEncoder& encode) {
  constexpr int most_tries = 8;
  const size_t last = std::min(from + piece_bytes, text.size() - context_bytes - 2);
  const auto is_gap = [&](size_t place) { return text[place] == ' ' || text[place] == '\n'; };
  int tries = 0;
  for (size_t gap = from; gap < last && tries < most_tries; ++gap) {
    if (!is_gap(gap) || is_gap(gap - 1)) continue;
    ++tries;
    for (const Cut cut : {Cut{gap, gap}, Cut{gap + 1, gap + 1}, Cut{gap, gap + 1}}) {
      if (keeps_tokens(text, cut, encode)) return cut;
    }
  }
  return std::nullopt;
}

}  // namespace

void encode_in_pieces(const TextInput& text, const PieceEncoder& encode,
                      const std::function<void(const EncodedText&)>& sink) try {
  const size_t bytes_in_a_round = 4 * piece_bytes * cpu_threads();
  std::string buffer;
  size_t next_search = piece_bytes;
  for (bool has_ended = false; !has_ended;) {
    const size_t kept = buffer.size();
    require(kept < Tokenizer::longest_text, "has over {} MiB without a space or a line end to cut it at",
            Tokenizer::longest_text >> 20U);
    buffer.resize(kept + bytes_in_a_round);
    buffer.resize(kept + text.source()(std::span(buffer).subspan(kept)));
    has_ended = buffer.size() < kept + bytes_in_a_round;
    std::vector<std::string_view> pieces;
    size_t start = 0;
    for (; next_search + 2 * context_bytes < buffer.size(); next_search += piece_bytes) {
      const std::optional<Cut> cut = find_cut(buffer, next_search, encode);
      if (!cut) continue;
      pieces.emplace_back(&buffer[start], cut->end - start);
      next_search = start = cut->start;
    }
    if (has_ended) pieces.push_back(std::string_view(buffer).substr(start));
    for (const EncodedText& piece : make_in_parallel(pieces.size(), [&](size_t i) { return encode(pieces[i]); }))
      sink(piece);
    buffer.erase(0, start);
    next_search -= start;
  }
} catch (const InvalidArgument& error) {
  fail<FileError>("{}: {}", text.path(), error.what());
}

int64_t write_token_file(const Tokenizer& tokenizer, size_t texts, const std::function<TextInput(size_t)>& open_text,
                         std::optional<int64_t> separator, const std::function<void(std::string_view)>& write) {
  const TokenFileHeader header{.token_bytes = tokenizer.size() <= 1 << 16 ? 2U : 4U,
                               .vocabulary = static_cast<uint32_t>(tokenizer.size()),
                               .tokenizer = tokenizer.fingerprint()};
  write({reinterpret_cast<const char*>(&header), sizeof header});
  int64_t count = 0;
  const auto write_ids = [&](const EncodedText& piece) {
    std::string bytes;
    for (const int64_t& id : piece.ids)
      bytes.append(reinterpret_cast<const char*>(&id), header.token_bytes);  // Little-endian.
    write(bytes);
    count += std::ssize(piece.ids);
  };
  const PieceEncoder encode = [&](std::string_view piece) {
    return tokenizer.encode(piece, {.special_tokens = false});
  };
  for (size_t i = 0; i < texts; ++i) {
    if (i > 0 && separator) write_ids({{*separator}});
    encode_in_pieces(open_text(i), encode, write_ids);
  }
  write({reinterpret_cast<const char*>(&count), sizeof count});
  return count;
}

TokenFile tokens_of_text(const Tokenizer& tokenizer, const TextInput& text) {
  const auto bytes = std::make_shared<std::string>();
  write_token_file(
      tokenizer, 1, [&](size_t /*first*/) { return text; }, std::nullopt,
      [&](std::string_view more) { *bytes += more; });
  bytes->shrink_to_fit();
  return {text.path(), Tensor::wrap(bytes->data(), {std::ssize(*bytes)}, uint8, cpu, bytes)};
}

}  // namespace paddle_dp::models
