#pragma once

#include <paddle_dp/data.h>
#include <paddle_dp/programs/datasets/token_file.h>

namespace paddle_dp::models {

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
