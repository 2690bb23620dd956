#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace paddle_dp::launcher {

/// A command or a part of one, word by word.
using Words = std::vector<std::string>;

inline void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

/// Text that a POSIX shell reads back as exactly this.
std::string shell_quote(std::string_view word);
std::string shell_line(const Words& words);

/// Splits at blanks, as a shell would: quotes and backslashes protect them. Nothing is expanded.
Words split_words(std::string_view line);

std::string lower_case(std::string text);

}  // namespace paddle_dp::launcher
