#include <paddle_dp/tokenizer.h>

#include "tests/fuzz/fuzz.h"

namespace paddle_dp::test {

// The input is a tokenizer.json, a form feed, and a text for it.
void fuzz_tokenizer(const std::string& input) {
  const size_t gap = input.find('\f');
  const Tokenizer tokenizer = Tokenizer::parse(input.substr(0, gap));
  const std::string text = input.substr(gap + 1, 200);
  const EncodedText pair = tokenizer.encode_pair(text, text, {.max_tokens = 50});
  TextStream stream(tokenizer);
  for (const int64_t id : pair.ids) {
    if (id < 0 || id >= tokenizer.size()) std::abort();
    stream.add(id);
  }
  tokenizer.decode(tokenizer.encode(text).ids, {.special_tokens = true});
}

}  // namespace paddle_dp::test
