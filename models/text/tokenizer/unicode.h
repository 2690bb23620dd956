#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include <unicode/uchar.h>
#include <unicode/utf8.h>

// Characters of UTF-8 text, by ICU. Unless said otherwise, text must be valid.
namespace paddle_dp::tokenizing {

/// The character at `at`, which moves past it.
inline UChar32 next_character(std::string_view text, size_t& at) {
  UChar32 character = 0;
  U8_NEXT_UNSAFE(text, at, character);
  return character;
}

/// The character before `at`, which moves to its start.
inline UChar32 previous_character(std::string_view text, size_t& at) {
  UChar32 character = 0;
  U8_PREV_UNSAFE(text, at, character);
  return character;
}

void append_character(std::string& text, UChar32 character);

/// Calls `replace(character, result)` for each character, which appends what becomes of it.
template <class Replace>
std::string map_characters(std::string_view text, const Replace& replace) {
  std::string result;
  result.reserve(text.size());
  for (size_t at = 0; at < text.size();) replace(next_character(text, at), result);
  return result;
}

bool is_ascii(std::string_view text);
/// For any bytes.
bool is_utf8(std::string_view text);

/// Where the white space that starts at `at` ends, and where that which ends at `at` starts.
size_t end_of_space(std::string_view text, size_t at);
size_t start_of_space(std::string_view text, size_t at);

/// Whether the character is in one of ICU's `categories`, and was in Unicode by that version. Hugging Face's BERT
/// classes and normal forms have old tables, and published models were trained with them.
bool was_in_category(UChar32 character, uint32_t categories, int unicode_version);

/// The first and last character of each range that has a property such as "L", and is newer than a version such as
/// "14.0.0".
std::vector<std::pair<UChar32, UChar32>> ranges_added_since(const std::string& version, std::string_view property);

enum class NormalForm { nfc, nfd, nfkc, nfkd };
/// As of Unicode 9, for the same reason.
std::string in_normal_form(std::string_view text, NormalForm form);

void for_each_grapheme(std::string_view text, const std::function<void(std::string_view)>& visit);

/// GPT-2's spelling of bytes as printable characters, in which a space is U+0120.
std::string bytes_as_characters(std::string_view bytes);
/// Undoes it. A token with any other character, as an added one may have, stays as it is.
std::string characters_as_bytes(std::string_view token);

}  // namespace paddle_dp::tokenizing
