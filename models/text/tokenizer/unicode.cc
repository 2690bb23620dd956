#include "models/text/tokenizer/unicode.h"

#include <algorithm>
#include <array>
#include <memory>

#include <unicode/brkiter.h>
#include <unicode/normalizer2.h>
#include <unicode/uniset.h>

#include "runtime/base/check.h"

namespace paddle_dp::tokenizing {
namespace {

void check_icu(UErrorCode status) { require<Error>(U_SUCCESS(status), "ICU failed: {}", u_errorName(status)); }

const icu::UnicodeSet& characters_of_unicode_9() {
  static const icu::UnicodeSet characters = [] {
    UErrorCode status = U_ZERO_ERROR;
    icu::UnicodeSet set(u"[:age=9.0:]", status);
    check_icu(status);
    set.freeze();
    return set;
  }();
  return characters;
}

// ICU sorts a run of combining marks by insertion, in quadratic time.
void require_short_runs_of_marks(std::string_view text) {
  constexpr int longest_run = 10'000;
  int run = 0;
  for (size_t at = 0; at < text.size();) {
    const UChar32 character = next_character(text, at);
    run =
        character >= 0x300 && u_getIntPropertyValue(character, UCHAR_LEAD_CANONICAL_COMBINING_CLASS) != 0 ? run + 1 : 0;
    require(run <= longest_run, "the text has more than {} combining marks on one character", longest_run);
  }
}

// ICU knows when a character was added, but not when it changed its category. These have since Unicode 8.
struct FormerCategory {
  UChar32 character;
  uint32_t category;
  int changed_in;
};
constexpr std::array<FormerCategory, 8> former_categories{{{0x166D, U_GC_PO_MASK, 12},
                                                           {0x1734, U_GC_MN_MASK, 14},
                                                           {0x1885, U_GC_LO_MASK, 9},
                                                           {0x1886, U_GC_LO_MASK, 9},
                                                           {0x1CF2, U_GC_MC_MASK, 12},
                                                           {0x1CF3, U_GC_MC_MASK, 12},
                                                           {0xA9BD, U_GC_MC_MASK, 12},
                                                           {0x111C9, U_GC_PO_MASK, 11}}};

constexpr std::array<UChar32, 256> character_of_byte = [] {
  std::array<UChar32, 256> characters{};
  UChar32 spare = 256;
  for (int byte = 0; byte < 256; ++byte) {
    const bool is_printable = (byte >= '!' && byte <= '~') || (byte >= 0xA1 && byte != 0xAD);
    characters[byte] = is_printable ? byte : spare++;
  }
  return characters;
}();

// -1 for a character that stands for no byte.
constexpr std::array<int, 512> byte_of_character = [] {
  std::array<int, 512> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[character_of_byte[byte]] = byte;
  return bytes;
}();

}  // namespace

void append_character(std::string& text, UChar32 character) {
  if (character < 0x80) return text.push_back(static_cast<char>(character));
  std::array<char, U8_MAX_LENGTH> bytes{};
  size_t length = 0;
  U8_APPEND_UNSAFE(bytes, length, character);
  text.append(bytes.data(), length);
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return U8_IS_SINGLE(byte); });
}

bool is_utf8(std::string_view text) {
  UChar32 character = 0;
  for (size_t at = 0; at < text.size() && character >= 0;) U8_NEXT(text, at, text.size(), character);
  return character >= 0;
}

size_t end_of_space(std::string_view text, size_t at) {
  for (size_t next = at; next < text.size() && u_isUWhiteSpace(next_character(text, next));) at = next;
  return at;
}

size_t start_of_space(std::string_view text, size_t at) {
  for (size_t next = at; next > 0 && u_isUWhiteSpace(previous_character(text, next));) at = next;
  return at;
}

bool was_in_category(UChar32 character, uint32_t categories, int unicode_version) {
  uint32_t category = U_GET_GC_MASK(character);
  for (const FormerCategory& former : former_categories) {
    if (character == former.character && unicode_version < former.changed_in) category = former.category;
  }
  if ((category & categories) == 0) return false;
  UVersionInfo age;
  u_charAge(character, age);
  return age[0] <= unicode_version;
}

std::vector<std::pair<UChar32, UChar32>> ranges_added_since(const std::string& version, std::string_view property) {
  UErrorCode status = U_ZERO_ERROR;
  const icu::UnicodeSet added(icu::UnicodeString::fromUTF8(fmt::format("[[:{}:]-[:age={}:]]", property, version)),
                              status);
  std::vector<std::pair<UChar32, UChar32>> ranges;
  for (int32_t i = 0; U_SUCCESS(status) && i < added.getRangeCount(); ++i)
    ranges.emplace_back(added.getRangeStart(i), added.getRangeEnd(i));
  return ranges;
}

std::string in_normal_form(std::string_view text, NormalForm form) {
  if (is_ascii(text)) return std::string(text);
  require_short_runs_of_marks(text);
  const bool is_canonical = form == NormalForm::nfc || form == NormalForm::nfd;
  const bool composes = form == NormalForm::nfc || form == NormalForm::nfkc;
  UErrorCode status = U_ZERO_ERROR;
  const icu::Normalizer2* of_all = icu::Normalizer2::getInstance(nullptr, is_canonical ? "nfc" : "nfkc",
                                                                 composes ? UNORM2_COMPOSE : UNORM2_DECOMPOSE, status);
  check_icu(status);
  std::string result;
  icu::StringByteSink<std::string> sink(&result);
  icu::FilteredNormalizer2(*of_all, characters_of_unicode_9()).normalizeUTF8(0, text, sink, nullptr, status);
  check_icu(status);
  return result;
}

void for_each_grapheme(std::string_view text, const std::function<void(std::string_view)>& visit) {
  UErrorCode status = U_ZERO_ERROR;
  thread_local const std::unique_ptr<icu::BreakIterator> breaks(
      icu::BreakIterator::createCharacterInstance(icu::Locale::getRoot(), status));
  const icu::LocalUTextPointer characters(utext_openUTF8(nullptr, text.data(), std::ssize(text), &status));
  check_icu(status);
  breaks->setText(characters.getAlias(), status);
  check_icu(status);
  for (int32_t start = breaks->first(), end = 0; (end = breaks->next()) != icu::BreakIterator::DONE; start = end)
    visit(text.substr(start, end - start));
}

std::string bytes_as_characters(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) append_character(text, character_of_byte[byte]);
  return text;
}

std::string characters_as_bytes(std::string_view token) {
  std::string bytes;
  for (size_t at = 0; at < token.size();) {
    const UChar32 character = next_character(token, at);
    if (character >= std::ssize(byte_of_character) || byte_of_character[character] < 0) return std::string(token);
    bytes += static_cast<char>(byte_of_character[character]);
  }
  return bytes;
}

}  // namespace paddle_dp::tokenizing
