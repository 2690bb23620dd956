#include <map>

#include "models/text/tokenizer/pattern.h"
#include "models/text/tokenizer/stages.h"
#include "models/text/tokenizer/unicode.h"

namespace paddle_dp::tokenizing {
namespace {

// Character by character, so a final sigma is no special case.
std::string in_lower_case(const std::string& text) {
  constexpr UChar32 capital_i_with_dot = 0x130;
  return map_characters(text, [](UChar32 character, std::string& result) {
    append_character(result, u_tolower(character));
    if (character == capital_i_with_dot) result += "\u0307";
  });
}

std::string without_marks(const std::string& text, uint32_t categories, int unicode_version) {
  return map_characters(text, [&](UChar32 character, std::string& result) {
    if (!was_in_category(character, categories, unicode_version)) append_character(result, character);
  });
}

// The blocks that Hugging Face's BERT tokenizer lists.
bool is_chinese(UChar32 character) {
  const auto within = [&](UChar32 first, UChar32 last) { return character >= first && character <= last; };
  return within(0x3400, 0x4DBF) || within(0x4E00, 0x9FFF) || within(0xF900, 0xFAFF) || within(0x20000, 0x2A6DF) ||
         within(0x2A700, 0x2B81F) || within(0x2B920, 0x2CEAF) || within(0x2F800, 0x2FA1F);
}

bool is_noise(UChar32 character) {
  if (character == '\t' || character == '\n' || character == '\r') return false;
  return character == 0xFFFD || was_in_category(character, U_GC_CC_MASK | U_GC_CF_MASK | U_GC_CO_MASK, 8);
}

Normalizer bert_normalizer(const Json& description) {
  const bool cleans = value_or(description, "clean_text", true);
  const bool spaces_chinese = value_or(description, "handle_chinese_chars", true);
  const bool lowers = value_or(description, "lowercase", true);
  const bool strips_accents = value_or(description, "strip_accents", lowers);
  return [=](std::string text) {
    text = map_characters(text, [&](UChar32 character, std::string& result) {
      if (cleans && is_noise(character)) return;
      const bool stands_alone = spaces_chinese && is_chinese(character);
      if (stands_alone) result += ' ';
      append_character(result, cleans && u_isUWhiteSpace(character) ? ' ' : character);
      if (stands_alone) result += ' ';
    });
    if (strips_accents && !is_ascii(text)) text = without_marks(in_normal_form(text, NormalForm::nfd), U_GC_MN_MASK, 8);
    return lowers ? in_lower_case(text) : text;
  };
}

Normalizer strip_normalizer(const Json& description) {
  return [left = value_or(description, "strip_left", true),
          right = value_or(description, "strip_right", true)](std::string text) {
    if (right) text.resize(start_of_space(text, text.size()));
    return left ? text.substr(end_of_space(text, 0)) : text;
  };
}

}  // namespace

Normalizer make_normalizer(const Json& description) {
  if (description.is_null()) return std::identity();
  const std::string type = description.at("type");
  const std::map<std::string, NormalForm> forms{
      {"NFC", NormalForm::nfc}, {"NFD", NormalForm::nfd}, {"NFKC", NormalForm::nfkc}, {"NFKD", NormalForm::nfkd}};
  if (forms.contains(type))
    return [form = forms.at(type)](const std::string& text) { return in_normal_form(text, form); };
  if (type == "BertNormalizer") return bert_normalizer(description);
  if (type == "Precompiled") return make_precompiled_normalizer(description);
  if (type == "Lowercase") return in_lower_case;
  if (type == "Strip") return strip_normalizer(description);
  if (type == "StripAccents") return [](const std::string& text) { return without_marks(text, U_GC_M_MASK, 9); };
  if (type == "Prepend") {
    return [start = description.at("prepend").get<std::string>()](const std::string& text) {
      return text.empty() ? text : start + text;
    };
  }
  if (type == "Replace") {
    return [pattern = Pattern::of(description.at("pattern")), content = description.at("content").get<std::string>()](
               const std::string& text) { return pattern.replaced(text, content); };
  }
  if (type != "Sequence") refuse_component("normalizer", type);
  return [stages = stages_in(description, "normalizers", make_normalizer)](std::string text) {
    for (const Normalizer& stage : stages) text = stage(std::move(text));
    return text;
  };
}

}  // namespace paddle_dp::tokenizing
