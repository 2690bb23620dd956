#include <charconv>
#include <utility>

#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "models/text/tokenizer/pattern.h"
#include "models/text/tokenizer/stages.h"
#include "models/text/tokenizer/unicode.h"
#include "runtime/base/utf8.h"

namespace paddle_dp::tokenizing {
namespace {

using Tokens = std::vector<std::string>;

// `rewrite(token, is_first)` changes one token.
template <class Rewrite>
Decoder for_each_token(Rewrite rewrite) {
  return [rewrite](Tokens& tokens) {
    for (size_t i = 0; i < tokens.size(); ++i) rewrite(tokens[i], i == 0);
  };
}

void decode_byte_level(Tokens& tokens) {
  std::string bytes;
  for (const std::string& token : tokens) bytes += characters_as_bytes(token);
  tokens = {is_utf8(bytes) ? bytes : valid_utf8(bytes)};
}

std::optional<char> byte_in_token(const std::string& token) {
  if (token.size() != 6 || !token.starts_with("<0x") || !token.ends_with('>')) return std::nullopt;
  uint8_t byte = 0;
  if (std::from_chars(&token[3], &token[5], byte, 16).ptr != &token[5]) return std::nullopt;
  return static_cast<char>(byte);
}

// A run of tokens such as <0xC3> becomes its text or, if that is not UTF-8, a U+FFFD for each.
void decode_byte_tokens(Tokens& tokens) {
  Tokens result;
  std::string run;
  const auto end_run = [&] {
    if (!is_utf8(run)) {
      result.insert(result.end(), run.size(), "\uFFFD");
    } else if (!run.empty()) {
      result.push_back(run);
    }
    run.clear();
  };
  for (std::string& token : tokens) {
    if (const std::optional<char> byte = byte_in_token(token)) {
      run += *byte;
    } else {
      end_run();
      result.push_back(std::move(token));
    }
  }
  end_run();
  tokens = std::move(result);
}

Decoder wordpiece_decoder(const Json& description) {
  return for_each_token([prefix = value_or<std::string>(description, "prefix", "##"),
                         cleans_up = value_or(description, "cleanup", true)](std::string& token, bool is_first) {
    if (!is_first) token = token.starts_with(prefix) ? token.substr(prefix.size()) : ' ' + token;
    if (!cleans_up) return;
    for (const std::string ending : {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"})
      absl::StrReplaceAll({{' ' + ending, ending}}, &token);
    absl::StrReplaceAll({{" ' ", "'"}, {" do not", " don't"}}, &token);
  });
}

Decoder strip_decoder(const Json& description) {
  const std::string content = description.at("content");
  require(!content.empty(), "has a Strip decoder without content");
  return for_each_token([content, start = value_or(description, "start", 0), stop = value_or(description, "stop", 0)](
                            std::string& token, bool /*is_first*/) {
    std::string_view rest = token;
    for (int i = 0; i < start && rest.starts_with(content); ++i) rest.remove_prefix(content.size());
    for (int i = 0; i < stop && rest.ends_with(content); ++i) rest.remove_suffix(content.size());
    token = std::string(rest);
  });
}

}  // namespace

Decoder make_decoder(const Json& description) {
  if (description.is_null()) return [](Tokens& tokens) { tokens = {absl::StrJoin(tokens, " ")}; };
  const std::string type = description.at("type");
  if (type == "ByteLevel") return decode_byte_level;
  if (type == "ByteFallback") return decode_byte_tokens;
  if (type == "WordPiece") return wordpiece_decoder(description);
  if (type == "Strip") return strip_decoder(description);
  if (type == "Fuse") return [](Tokens& tokens) { tokens = {absl::StrJoin(tokens, "")}; };
  if (type == "Metaspace") {
    return for_each_token([space = Metaspace(description)](std::string& token, bool is_first) {
      absl::StrReplaceAll({{space.mark, is_first && space.prepend != "never" ? "" : " "}}, &token);
    });
  }
  if (type == "Replace") {
    return for_each_token(
        [pattern = Pattern::of(description.at("pattern")), content = description.at("content").get<std::string>()](
            std::string& token, bool /*is_first*/) { token = pattern.replaced(token, content); });
  }
  if (type != "Sequence") refuse_component("decoder", type);
  return [stages = stages_in(description, "decoders", make_decoder)](Tokens& tokens) {
    for (const Decoder& stage : stages) stage(tokens);
  };
}

}  // namespace paddle_dp::tokenizing
