#pragma once

#include <string>

#include <paddle_dp/data.h>

namespace paddle_dp::models {

/// A file as one long row of tokens.
class TokenFile {
 public:
  enum class Format { bytes, uint16 };

  /// Plain or gzipped; uint16 ids are little-endian. Throws `FileError`.
  TokenFile(const std::string& path, Format format);

  const std::string& path() const { return path_; }
  int64_t size() const { return contents_.numel() / token_bytes_; }
  int64_t operator[](int64_t position) const {
    return token_bytes_ == 1 ? contents_.data<uint8_t>()[position] : contents_.data<uint16_t>()[position];
  }
  /// Where the first of the largest tokens is.
  int64_t position_of_largest() const;

 private:
  std::string path_;
  int64_t token_bytes_;
  Tensor contents_;
};

/// Windows of tokens that follow one another. Batches have "tokens"[n, context] and, one further on, "labels".
class TokenWindows : public Dataset {
 public:
  struct Split;
  /// Holds out the last tenth, and up to `most_held_out` windows of that. With `shifting`, the training windows start
  /// at another offset in each epoch.
  static Split split(const TokenFile& file, int64_t context, bool shifting, int64_t most_held_out);

  int64_t size() const override { return windows_; }
  NamedTensors load(const LoadRequest& request) const override;

 private:
  TokenWindows(TokenFile file, int64_t context, int64_t first, int64_t windows, int64_t offsets)
      : file_(std::move(file)), context_(context), first_(first), windows_(windows), offsets_(offsets) {}

  TokenFile file_;
  int64_t context_, first_, windows_, offsets_;
};

struct TokenWindows::Split {
  TokenWindows training, held_out;
};

}  // namespace paddle_dp::models
