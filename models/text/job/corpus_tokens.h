#pragma once

#include <paddle_dp/programs/datasets/token_file.h>
#include <paddle_dp/tokenizer.h>

#include "models/text/job/text_input.h"

// Tokenizing a text of any length, on all threads and in bounded memory.
namespace paddle_dp::models {

using PieceEncoder = std::function<EncodedText(std::string_view)>;

/// Cuts the text into pieces, and gives `sink` what `encode` makes of each, in order. It cuts only where `encode` gives
/// the surrounding text the same tokens with the cut as without.
void encode_in_pieces(const TextInput& text, const PieceEncoder& encode,
                      const std::function<void(const EncodedText&)>& sink);

/// Gives `write` the bytes of a token file, without special tokens but for `separator` between the texts. Returns the
/// number of tokens.
int64_t write_token_file(const Tokenizer& tokenizer, size_t texts, const std::function<TextInput(size_t)>& open_text,
                         std::optional<int64_t> separator, const std::function<void(std::string_view)>& write);

/// The same file for one text, in memory.
TokenFile tokens_of_text(const Tokenizer& tokenizer, const TextInput& text);

}  // namespace paddle_dp::models
