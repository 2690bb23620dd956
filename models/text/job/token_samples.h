#pragma once

#include <paddle_dp/data.h>

namespace paddle_dp::models {

struct TokenSample {
  std::vector<int32_t> tokens;
  /// One for each token: its type, or its label.
  std::vector<int32_t> marks;
  /// Of the whole sample.
  int64_t label = 0;
  bool was_cut = false;
};

/// What the marks are. A batch has them as "types" beside the samples' "labels", or else as its "labels".
enum class Marks { types, labels };

/// The fields of a batch: "tokens", one sample after another, "offsets", and the marks and labels.
NamedTensors packed(std::span<const TokenSample> samples, Marks marks);

/// Sequences of any length, in memory. Ranks get about equal numbers of tokens.
class TokenSamples : public Dataset {
 public:
  TokenSamples(std::vector<TokenSample> samples, Marks marks) : samples_(std::move(samples)), marks_(marks) {}

  int64_t size() const override { return std::ssize(samples_); }
  NamedTensors load(const LoadRequest& request) const override;
  std::string fingerprint() const override;
  std::optional<int64_t> cost(int64_t id) const override { return std::ssize(samples_[id].tokens); }

 private:
  std::vector<TokenSample> samples_;
  Marks marks_;
};

}  // namespace paddle_dp::models
