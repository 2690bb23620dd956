#pragma once

#include <paddle_dp/random.h>
#include <zlib.h>

#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {

inline std::string gzipped(const std::string& bytes) {
  const ScratchDir dir;
  gzFile file = gzopen((dir / "x.gz").c_str(), "wb");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  gzclose(file);
  return read_file(dir / "x.gz");
}

inline std::string idx_header(const std::vector<uint32_t>& sizes) {
  std::string bytes{0, 0, 8, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) {
    for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(size >> shift);
  }
  return bytes;
}

/// Writes the four files of 50 training and 23 test images of noise. Returns the folder.
inline std::string write_idx_folder(const ScratchDir& dir) {
  Generator rng{1};
  const auto noise = [&](uint32_t count, int64_t limit) {
    std::string bytes(count, 0);
    for (char& byte : bytes) byte = static_cast<char>(rng.below(limit));
    return bytes;
  };
  for (const auto& [part, count] : {std::pair<std::string, uint32_t>{"train", 50}, {"t10k", 23}}) {
    dir.write(part + "-images-idx3-ubyte", idx_header({count, 28, 28}) + noise(count * 28 * 28, 256));
    dir.write(part + "-labels-idx1-ubyte", idx_header({count}) + noise(count, 10));
  }
  return dir.path();
}

inline std::string two_letter_words(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += {static_cast<char>('a' + i * i % 23), static_cast<char>('a' + i % 7), ' '};
  return text;
}

/// Sentences about animals, and others about metals.
inline std::string two_topic_text() {
  const std::vector<std::string> words{"cat", "dog", "cow", "hen", "iron", "gold", "tin", "zinc"};
  Generator rng{1};
  std::string text;
  for (int sentence = 0; sentence < 60; ++sentence) {
    for (int i = 0; i < 30; ++i) text += words[sentence % 2 * 4 + rng.below(4)] + " ";
    text += ".\n";
  }
  return text;
}

}  // namespace paddle_dp::test
