#include <paddle_dp/encoder.h>
#include <paddle_dp/onnx.h>

#include "models/text/json.h"
#include "models/text/networks/encoder_layers.h"

namespace paddle_dp {

struct Encoder::Layers {
  // With `only_first_tokens`, the last block computes nothing else, as a classifier reads no more.
  Variable run(const TokenSequences& tokens, bool only_first_tokens) const {
    require(tokens.longest() <= shape.positions(), "a sequence has {} tokens, and the model takes at most {}",
            tokens.longest(), shape.positions());
    const Tensor offsets = tokens.offsets ? tokens.offsets : arange(tokens.ids.size(0) + 1) * tokens.ids.size(1);
    const int64_t sequences = offsets.numel() - 1;
    const std::span<const int64_t> starts = offsets.values<int64_t>();
    require(!only_first_tokens || std::ranges::adjacent_find(starts) == starts.end(),
            "a sequence without tokens cannot be classified");
    Variable x = reshape(embeddings(tokens), {tokens.ids.numel(), shape.width});
    for (const EncoderBlock& block : blocks) {
      const auto run_block = [=, is_cut = only_first_tokens && &block == &blocks.back()] {
        return block(is_cut ? embedding(x, offsets.slice(0, 0, sequences)) : x, x,
                     {.offsets = is_cut ? arange(sequences + 1) : offsets, .key_offsets = offsets});
      };
      x = recomputes ? recompute(run_block) : run_block();
    }
    return x;
  }

  // The same on [batch, length], where `mask` is 0 for padding.
  Variable run_padded(const TokenSequences& tokens, const Tensor& mask, bool only_first_tokens) const {
    const AttentionOptions options{.mask = unsqueeze(unsqueeze(mask, 1), 1).value()};
    Variable x = embeddings(tokens);
    for (const EncoderBlock& block : blocks)
      x = block(only_first_tokens && &block == &blocks.back() ? slice(x, 1, 0, 1) : x, x, options);
    return only_first_tokens ? squeeze(x, 1) : x;
  }

  const MaskedTokenHead& token_head() const {
    require(masked_tokens.has_value(), "this Encoder was made without the head for masked tokens");
    return *masked_tokens;
  }

  EncoderShape shape;
  bool recomputes, keeps_classifier;
  EncoderEmbeddings embeddings;
  std::vector<EncoderBlock> blocks{};
  std::optional<ClassifierHead> classifier{};
  std::vector<std::string> classes{};
  std::optional<MaskedTokenHead> masked_tokens{};
};

Encoder::Encoder(const Pretrained& stored, const EncoderHead& head, const ModelOptions& options, Generator rng)
    : PublishedModel(config_with_head(stored.config, head)) {
  const EncoderShape shape(Config::parse(stored.config), options.dropout);
  const EncoderNames& names = shape.names;
  Layers layers{shape, options.recompute, EncoderHead::stored_classes(stored) == head.classes,
                add_module(names.body + "embeddings", EncoderEmbeddings{shape, rng})};
  for (int64_t i = 0; i < shape.depth; ++i) {
    layers.blocks.push_back(
        add_module(fmt::format("{}{}.{}", names.body, names.blocks, i), EncoderBlock{shape, names.block, rng}));
  }
  layers.classes = head.classes;
  // A fork draws its tensors even if `rng` does not.
  if (head.kind == EncoderHead::Kind::classifier)
    layers.classifier = add_module("", ClassifierHead{shape, std::ssize(head.classes), rng.fork(1)});
  if (head.kind == EncoderHead::Kind::masked_tokens)
    layers.masked_tokens = add_module("", MaskedTokenHead{shape, layers.embeddings.words, rng.fork(1)});
  layers_ = std::make_shared<Layers>(std::move(layers));
}

Encoder Encoder::create(const Pretrained& stored, const EncoderHead& head, const ModelOptions& options, Generator rng) {
  require(head.kind == EncoderHead::Kind::classifier ? head.classes.size() >= 2 : head.classes.empty(),
          "an Encoder's classifier needs at least two classes, and its other heads none, not {}", head.classes.size());
  Encoder model = reading_file(stored.source + ": config.json", [&] {
    require_weights_for(stored);
    return Encoder(stored, head, options, rng);
  });
  const EncoderShape& shape = model.layers_->shape;
  AdapterRoles roles;
  // RoBERTa's two layers lie in one module, which PEFT saves as a whole.
  if (head.kind == EncoderHead::Kind::classifier) roles = {"SEQ_CLS", {shape.names.pooler, "classifier"}};
  if (head.kind == EncoderHead::Kind::masked_tokens) roles.heads = {shape.names.transform, shape.names.transform_norm};
  if (head.kind == EncoderHead::Kind::masked_tokens && !shape.ties_decoder) roles.heads.push_back(shape.names.decoder);
  reading_file(stored.source, [&] { model.add_adapter(stored, options, roles, rng.fork(2)); });
  return model;
}

Encoder Encoder::load(const Pretrained& stored, const EncoderHead& head, const ModelOptions& options, Generator rng) {
  Encoder model = create(stored, head, options, rng.without_tensors());
  load_published_weights(model, stored);
  return model;
}

Variable Encoder::hidden_states(const TokenSequences& tokens) const {
  Shape shape = tokens.ids.shape();
  shape.push_back(layers_->shape.width);
  return reshape(layers_->run(tokens, /*only_first_tokens=*/false), shape);
}

Variable Encoder::class_logits(const TokenSequences& tokens) const {
  require(layers_->classifier.has_value(), "this Encoder was made without a classifier");
  return (*layers_->classifier)(layers_->run(tokens, /*only_first_tokens=*/true));
}

Variable Encoder::token_logits(const Variable& hidden) const {
  const MaskedTokenHead& head = layers_->token_head();
  return linear(head.transform(hidden), head.weight, head.bias);
}

Loss Encoder::masked_token_loss(const Variable& hidden, const Tensor& labels) const {
  const MaskedTokenHead& head = layers_->token_head();
  const Tensor all = labels.reshape({labels.numel()}).to(hidden.device());
  const Tensor masked = masked_select(arange(all.numel(), all.device()), not_equal(all, ignored_label)).value();
  const Variable rows = embedding(reshape(hidden, {all.numel(), layers_->shape.width}), masked);
  return nn::linear_cross_entropy(head.transform(rows), head.weight, head.bias, embedding(all, masked).value());
}

void Encoder::export_onnx(const std::filesystem::path& path, bool takes_pairs) const {
  const nn::EvaluationMode mode(*this);
  const Layers& layers = *layers_;
  std::vector<onnx::Input> inputs;
  const auto add_input = [&](const char* name, int64_t example) {
    inputs.push_back(
        {name, Tensor::full({1, 1}, example, int64, layers.embeddings.words.device()), {{0, "batch"}, {1, "length"}}});
  };
  add_input("input_ids", 0), add_input("attention_mask", 1);
  if (takes_pairs && layers.shape.token_types > 1) add_input("token_type_ids", 0);
  const auto run = [&](const std::vector<Tensor>& given) {
    TokenSequences tokens(given[0]);
    if (given.size() > 2) tokens.types = given[2];
    const Variable hidden = layers.run_padded(tokens, given[1], layers.classifier.has_value());
    if (layers.classifier) return std::vector{(*layers.classifier)(hidden)};
    return std::vector{layers.masked_tokens ? token_logits(hidden) : hidden};
  };
  onnx::ExportOptions options{.outputs = {layers.classifier || layers.masked_tokens ? "logits" : "last_hidden_state"},
                              .limits = {{"length", {.most = std::min<int64_t>(positions(), 32)}}},
                              .metadata = {{"positions", std::to_string(positions())}}};
  if (layers.classifier)
    options.metadata["classes"] = Json(layers.classes).dump(-1, ' ', false, Json::error_handler_t::replace);
  onnx::export_function(path, inputs, run, options);
}

int64_t Encoder::positions() const { return layers_->shape.positions(); }
int64_t Encoder::depth() const { return layers_->shape.depth; }
int64_t Encoder::width() const { return layers_->shape.width; }

std::vector<std::string> Encoder::new_weights(NamedTensors tensors) const {
  std::vector<std::string> names = fit_encoder_weights(*this, layers_->shape.names, layers_->keeps_classifier, tensors);
  // Under LoRA it stays zero, as transformers makes it: PEFT could not save it without the embedding that it belongs
  // to.
  if (!adapter_config().empty()) std::erase(names, layers_->shape.names.decoder_bias);
  return names;
}

void Encoder::adapt_weights(NamedTensors& tensors) const {
  fit_encoder_weights(*this, layers_->shape.names, layers_->keeps_classifier, tensors);
}

}  // namespace paddle_dp
