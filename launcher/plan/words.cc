#include "launcher/plan/words.h"

#include <algorithm>
#include <cctype>

#include "runtime/base/check.h"

namespace paddle_dp::launcher {

std::string shell_quote(std::string_view word) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("%+,-./:=@_").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, plain)) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) {
    quoted += c;
    if (c == '\'') quoted += "\\''";
    // sbatch refuses a script that holds a CRLF anywhere.
    if (c == '\r') quoted += "''";
  }
  return quoted + "'";
}

std::string shell_line(const Words& words) {
  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + shell_quote(word);
  return line;
}

Words split_words(std::string_view line) {
  Words words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (quote == 0 && std::isspace(static_cast<unsigned char>(c)) != 0) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      const bool escapes = c == '\\' && i + 1 < line.size() &&
                           (quote == 0 || (quote == '"' && (line[i + 1] == '"' || line[i + 1] == c)));
      words.back() += escapes ? line[++i] : c;
    }
  }
  require(quote == 0, "a quote is left open in: {}", line);
  return words;
}

std::string lower_case(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

}  // namespace paddle_dp::launcher
