#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <paddle_dp/tensor.h>

// What is done with trained word vectors, a [words, width] table.
namespace paddle_dp::models {

/// In word2vec's text format: a line with the two sizes, then each word and its numbers.
void write_word_vectors(const std::filesystem::path& path, const std::vector<std::string>& words,
                        const Tensor& vectors);

/// The `count` other rows of the highest cosine with row `word`, nearest first.
std::vector<int64_t> nearest_words(const Tensor& vectors, int64_t word, int64_t count);

}  // namespace paddle_dp::models
