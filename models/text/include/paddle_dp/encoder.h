#pragma once

#include <paddle_dp/language_model.h>

namespace paddle_dp {

/// What an `Encoder` puts on top of its hidden states.
struct EncoderHead {
  enum class Kind { none, classifier, masked_tokens };

  /// The classes of the stored model. There are none unless it has a classifier that gives a text one class: that of
  /// a model for regression, for several labels or for each token is never kept.
  static std::vector<std::string> stored_classes(const Pretrained& stored);

  Kind kind = Kind::none;
  /// A classifier's, in the order of its logits. A stored classifier is kept only if it has the same.
  std::vector<std::string> classes{};
};

/// BERT, RoBERTa, XLM-R, DistilBERT and ERNIE. Its parameters have their published names.
class Encoder : public PublishedModel {
 public:
  /// With the stored weights in float32. Those that only the head has may be missing, and then come from `rng`. Throws
  /// `FileError`.
  static Encoder load(const Pretrained& stored, const EncoderHead& head = {}, const ModelOptions& options = {},
                      Generator rng = Generator(0));
  /// The same with all weights from `rng`, for training from scratch.
  static Encoder create(const Pretrained& stored, const EncoderHead& head, const ModelOptions& options, Generator rng);

  /// A vector for each token.
  Variable hidden_states(const TokenSequences& tokens) const;
  /// With a classifier: [sequences, classes].
  Variable class_logits(const TokenSequences& tokens) const;
  /// With the head for masked tokens: the logits of the vocabulary for each of the hidden states.
  Variable token_logits(const Variable& hidden) const;
  /// `labels` has the true token of each masked one, and `ignored_label` elsewhere. Only those get logits.
  Loss masked_token_loss(const Variable& hidden, const Tensor& labels) const;

  /// Writes an ONNX file that takes "input_ids" and "attention_mask", padded on the right, and for pairs of texts
  /// "token_type_ids". It gives the head's "logits", or without one "last_hidden_state".
  void export_onnx(const std::filesystem::path& path, bool takes_pairs = false) const;

  /// The most tokens in a sequence.
  int64_t positions() const;
  int64_t depth() const;
  int64_t width() const;
  /// The names of the parameters that `fit_weights` would leave as they are, as they are not among the tensors.
  std::vector<std::string> new_weights(NamedTensors tensors) const;

 private:
  void adapt_weights(NamedTensors& tensors) const override;

  Encoder(const Pretrained& stored, const EncoderHead& head, const ModelOptions& options, Generator rng);

  struct Layers;
  std::shared_ptr<const Layers> layers_;
};

}  // namespace paddle_dp
