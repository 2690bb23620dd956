#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "models/text/json.h"

struct pcre2_real_code_8;

namespace paddle_dp::tokenizing {

/// A regular expression, matched by PCRE2.
class Pattern {
 public:
  /// From `{"Regex": ...}` or `{"String": ...}`.
  static Pattern of(const Json& description);
  static Pattern regex(std::string_view expression);
  static Pattern literal(std::string_view text);

  /// Calls `visit(start, end)` for each match that is not empty, from left to right. `text` is valid UTF-8.
  void for_each_match(std::string_view text, const std::function<void(size_t, size_t)>& visit) const;
  std::string replaced(std::string_view text, std::string_view replacement) const;

 private:
  Pattern(std::string_view expression, uint32_t options);

  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace paddle_dp::tokenizing
