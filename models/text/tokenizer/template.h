#pragma once

#include <paddle_dp/tokenizer.h>

#include "models/text/json.h"

namespace paddle_dp::tokenizing {

/// The file's `post_processor`: which special tokens go round one text, or round a pair.
class Template {
 public:
  /// Its special tokens must have ids below `vocabulary`.
  Template(const Json& description, int64_t vocabulary);

  /// Cuts one or two `texts` to fit, and joins them. Their `types` are not read.
  EncodedText fill(std::span<const EncodedText> texts, const EncodeOptions& options) const;

 private:
  /// A special token or, without an id, one of the texts.
  struct Slot {
    std::optional<int64_t> id;
    int64_t type = 0;
    size_t text = 0;
  };

  void read(const Json& description);
  static std::vector<Slot> slots_of(const Json& items, const Json& special_tokens, size_t texts);

  std::vector<Slot> single_{{}}, pair_{{}, {.type = 1, .text = 1}};
};

}  // namespace paddle_dp::tokenizing
