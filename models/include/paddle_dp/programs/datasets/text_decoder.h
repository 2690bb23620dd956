#pragma once

#include <string>
#include <string_view>

#include <paddle_dp/programs/datasets/byte_source.h>

namespace paddle_dp::models {

/// The value of `--encoding` with which bytes are taken as they are, unchecked.
inline constexpr const char* raw_bytes = "bytes";

inline constexpr const char* encoding_help = "Of the data, by one of iconv's names such as WINDOWS-1252";

inline constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// What becomes of bytes that are not text, when no encoding was named.
enum class StrayBytes {
  refused,
  /// Up to one in a million is passed on as it is. Large corpora have a few, GCIDE among them, and they teach a model
  /// nothing. A text in another encoding has far more.
  rare,
};

/// `source` as UTF-8. `encoding` is one of iconv's names, `raw_bytes`, or empty for UTF-8; it is never guessed. Bytes
/// that do not fit it, and zero bytes, are an error that gives `path` and the line, and names `--encoding`.
ByteSource decoded(ByteSource source, const std::string& encoding, StrayBytes strays, const std::string& path);

}  // namespace paddle_dp::models
