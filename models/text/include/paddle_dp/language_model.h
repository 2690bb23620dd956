#pragma once

#include <paddle_dp/nn.h>
#include <paddle_dp/pretrained.h>
#include <paddle_dp/token_sequences.h>

namespace paddle_dp {

/// A label that adds nothing to a text model's loss, as in PyTorch.
inline constexpr int64_t ignored_label = -100;

/// A model that predicts each next token: a `Gpt` or a `Llama`.
class LanguageModel : public PublishedModel {
 public:
  /// The class that the config names, with the stored weights, in float32 unless LoRA freezes them. Throws `FileError`.
  static std::unique_ptr<LanguageModel> load(const Pretrained& stored, const ModelOptions& options = {},
                                             Generator rng = Generator(0));
  /// The same with weights from `rng`, for training from scratch.
  static std::unique_ptr<LanguageModel> create(const Pretrained& stored, const ModelOptions& options, Generator rng);

  /// A vector for each token. With a cache, the tokens continue those that it has seen, and are added to it.
  virtual Variable hidden_states(const TokenSequences& tokens, KeyValueCache* cache = nullptr) const = 0;
  Variable logits(const Variable& hidden) const { return linear(hidden, head_weight_, head_bias_); }
  Variable operator()(const TokenSequences& tokens) const { return logits(hidden_states(tokens)); }
  /// `labels` has the token that should follow each, or `ignored`. The logits never exist whole. If no label is
  /// ignored, give `std::nullopt`: the labels then need not be counted on the host, and the step can be captured.
  Loss loss(const Variable& hidden, const Tensor& labels, std::optional<int64_t> ignored = ignored_label) const {
    return nn::linear_cross_entropy(hidden, head_weight_, head_bias_, labels, ignored);
  }

  /// Writes an ONNX file that takes "input_ids" and each layer's "past_key_values.N.key" and ".value", and gives
  /// "logits" and "present.N.key" and ".value". The first call's past has the length 0.
  void export_onnx(const std::filesystem::path& path) const;
  static constexpr int64_t least_exported_positions = 10;

  int64_t vocabulary() const { return head_weight_.size(0); }
  int64_t width() const { return head_weight_.size(1); }
  virtual int64_t depth() const = 0;
  virtual int64_t heads() const = 0;
  /// The most tokens in a sequence.
  virtual int64_t positions() const = 0;
  /// About how many numbers the blocks keep for backward, for each token.
  virtual int64_t activations_of_token() const = 0;

 protected:
  using PublishedModel::PublishedModel;
  void set_head(const Variable& weight, const Variable& bias = {}) { head_weight_ = weight, head_bias_ = bias; }
  /// As `TokenSequences::positions`, after those of the cache. Throws if there are too many.
  Tensor positions_of(const TokenSequences& tokens, const KeyValueCache* cache) const;

 private:
  Variable head_weight_, head_bias_;
};

}  // namespace paddle_dp
