#include "models/text/tokenizer/pattern.h"

#include <array>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "models/text/tokenizer/unicode.h"

namespace paddle_dp::tokenizing {
namespace {

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

PCRE2_SPTR code_units(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

// PCRE2's tables may be a version of Unicode behind ICU's.
std::string with_newer_characters(std::string_view property) {
  std::array<char, 32> version{};
  pcre2_config(PCRE2_CONFIG_UNICODE_VERSION, version.data());
  std::string members = fmt::format(R"(\p{{{}}})", property);
  for (const auto& [first, last] : ranges_added_since(version.data(), property))
    members += fmt::format(R"(\x{{{:X}}}-\x{{{:X}}})", first, last);
  return members;
}

// The files are written for Oniguruma, whose \s is without U+180E, and whose classes may hold others.
std::string in_pcre2_dialect(std::string_view expression) {
  std::string result;
  bool is_in_class = false;
  for (std::string_view rest = expression; !rest.empty();) {
    std::string_view item = rest.substr(0, rest[0] == '\\' ? 2 : 1);
    require(!is_in_class || (item != "[" && !rest.starts_with("&&")),
            "has the pattern '{:.200}', whose class within a class is not supported", expression);
    if (item == "[" || item == "]") is_in_class = item == "[";
    if (const size_t end = rest.starts_with(R"(\p{)") ? rest.find('}') : std::string::npos; end != std::string::npos) {
      item = rest.substr(0, end + 1);
      const std::string members = with_newer_characters(rest.substr(3, end - 3));
      result += is_in_class ? members : '[' + members + ']';
    } else {
      result += item == R"(\s)" ? R"(\p{White_Space})" : item == R"(\S)" ? R"(\P{White_Space})" : item;
    }
    rest.remove_prefix(item.size());
  }
  return result;
}

}  // namespace

Pattern::Pattern(std::string_view expression, uint32_t options) {
  int error = 0;
  PCRE2_SIZE place = 0;
  code_ = {pcre2_compile(code_units(expression), expression.size(), options | PCRE2_UTF, &error, &place, nullptr),
           pcre2_code_free};
  if (!code_) fail("has the pattern '{:.200}', which cannot be compiled: {}", expression, pcre2_message(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where that fails, PCRE2 interprets the pattern.
}

Pattern Pattern::of(const Json& description) {
  if (description.contains("String")) return literal(description["String"].get<std::string>());
  return regex(description.at("Regex").get<std::string>());
}

// In Oniguruma, ^ and $ match at every line.
Pattern Pattern::regex(std::string_view expression) {
  constexpr size_t longest = 4096;
  require(expression.size() <= longest, "has a pattern of {} bytes, and the limit is {}", expression.size(), longest);
  return {in_pcre2_dialect(expression), PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C};
}

Pattern Pattern::literal(std::string_view text) { return {text, PCRE2_LITERAL}; }

void Pattern::for_each_match(std::string_view text, const std::function<void(size_t, size_t)>& visit) const {
  thread_local const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  for (size_t at = 0; at < text.size();) {
    const auto search = [&](uint32_t options) {
      return pcre2_match(code_.get(), code_units(text), text.size(), at, options | PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY,
                         match.get(), nullptr);
    };
    int status = search(0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) status = search(PCRE2_NO_JIT);
    if (status == PCRE2_ERROR_NOMATCH) return;
    if (status < 0) fail("a pattern of the tokenizer fails on this text: {}", pcre2_message(status));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(match.get());
    at = bounds[1];
    visit(bounds[0], at);
  }
}

std::string Pattern::replaced(std::string_view text, std::string_view replacement) const {
  std::string result;
  size_t done = 0;
  for_each_match(text, [&](size_t start, size_t end) {
    result.append(text.substr(done, start - done)).append(replacement);
    done = end;
  });
  return result.append(text.substr(done));
}

}  // namespace paddle_dp::tokenizing
