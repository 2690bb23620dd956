// The ops that networks are built from, and the losses.
#include <paddle_dp/loss.h>

#include "tests/peers/run_ops.h"

namespace paddle_dp::test {

AttentionOptions attention_options(const Call& c) {
  AttentionOptions options{.causal = c.flag("causal"),
                           .mask = c.tensor("mask"),
                           .cached = c.flag("cached"),
                           .offsets = c.tensor("offsets"),
                           .key_offsets = c.tensor("key_offsets")};
  if (c.has("scale")) options.scale = c.real("scale");
  return options;
}

Pool2dOptions pool_options(const Call& c) {
  return {c.has("stride") ? std::optional(c.size<Size2d>("stride")) : std::nullopt, c.size<Size2d>("padding")};
}

BagOptions bag_options(const Call& c) {
  return {c.says("pooling", "mean") ? BagPooling::mean : BagPooling::sum, c.optional("padding_id")};
}

namespace {

template <class Size>
ConvOptions<Size> conv_options(const Call& c) {
  return {c.size<Size>("stride"), c.size<Size>("padding"), c.size<Size>("dilation"), c.integer("groups"),
          c.activation()};
}

template <class Size>
ConvTransposeOptions<Size> transposed_options(const Call& c) {
  return {c.size<Size>("stride"), c.size<Size>("padding"), c.size<Size>("output_padding"), c.size<Size>("dilation"),
          c.integer("groups")};
}

Variable attended(const Call& c) {
  AttentionOptions options = attention_options(c);
  Generator rng{0};
  if (c.has("dropout")) options.dropout.emplace(c.real("dropout"), rng);
  options.window = c.optional("window");
  if (!c.has("past")) return attention(c[0], c[1], c[2], options);
  const std::vector lengths{c.integer("past"), c[0].size(2)};
  const auto keys = split(c[1], 2, lengths), values = split(c[2], 2, lengths);
  KeyValues past{keys[0], values[0]};
  options.past = &past;
  return attention(c[0], keys[1], values[1], options);
}

Variable resized(const Call& c) {
  const Interpolation mode = c.says("mode", "nearest") ? Interpolation::nearest : Interpolation::bilinear;
  return interpolate(c[0], c.shape("sizes"), {mode, c.flag("align_corners")});
}

nn::CrossEntropyOptions label_options(const Call& c) {
  return {c.optional("ignored_label"), c.real("label_smoothing"), c.tensor("class_weights")};
}

Variable reduced(const Call& c, const Loss& loss) { return c.says("reduction", "mean") ? loss.mean() : loss.sum(); }

OpTable products() {
  return {
      {"matmul", [](Call& c) { return matmul(c[0], c[1]); }},
      {"linear", [](Call& c) { return linear(c[0], c[1], c[2], c.activation()); }},
      {"einsum", [](Call& c) { return einsum(c.words.at("equation"), c.inputs()); }},
      {"embedding", [](Call& c) { return embedding(c[0], c[1].value()); }},
      {"embedding_dot", [](Call& c) { return embedding_dot(c[0], c[1].value(), c[2]); }},
      {"embedding_bag", [](Call& c) { return embedding_bag(c[0], c[1].value(), c[2].value(), bag_options(c)); }},
      {"rotary",
       [](Call& c) {
         return rotary(c[0], {c.tensor("positions"), c.real("base"), c.tensor("frequencies"), c.flag("interleaved")});
       }},
      {"attention", attended},
  };
}

OpTable image_ops() {
  return {
      {"conv1d", [](Call& c) { return conv1d(c[0], c[1], c[2], conv_options<int64_t>(c)); }},
      {"conv2d", [](Call& c) { return conv2d(c[0], c[1], c[2], conv_options<Size2d>(c)); }},
      {"conv3d", [](Call& c) { return conv3d(c[0], c[1], c[2], conv_options<Size3d>(c)); }},
      {"conv_transpose1d", [](Call& c) { return conv_transpose1d(c[0], c[1], c[2], transposed_options<int64_t>(c)); }},
      {"conv_transpose2d", [](Call& c) { return conv_transpose2d(c[0], c[1], c[2], transposed_options<Size2d>(c)); }},
      {"conv_transpose3d", [](Call& c) { return conv_transpose3d(c[0], c[1], c[2], transposed_options<Size3d>(c)); }},
      {"max_pool2d", [](Call& c) { return max_pool2d(c[0], c.size<Size2d>("window"), pool_options(c)); }},
      {"avg_pool2d", [](Call& c) { return avg_pool2d(c[0], c.size<Size2d>("window"), pool_options(c)); }},
      {"adaptive_max_pool2d", [](Call& c) { return adaptive_max_pool2d(c[0], c.size<Size2d>("output")); }},
      {"adaptive_avg_pool2d", [](Call& c) { return adaptive_avg_pool2d(c[0], c.size<Size2d>("output")); }},
      {"interpolate", resized},
  };
}

OpTable norms() {
  return {
      {"layer_norm", [](Call& c) { return layer_norm(c[0], c[1], c[2], c.real("epsilon")); }},
      {"rms_norm", [](Call& c) { return rms_norm(c[0], c[1], c.real("epsilon")); }},
      {"group_norm", [](Call& c) { return group_norm(c[0], c.integer("groups"), c[1], c[2], c.real("epsilon")); }},
      {"instance_norm", [](Call& c) { return instance_norm(c[0], c[1], c[2], c.real("epsilon")); }},
  };
}

OpTable losses() {
  return {
      {"cross_entropy", [](Call& c) { return reduced(c, nn::cross_entropy(c[0], c[1], label_options(c))); }},
      {"linear_cross_entropy",
       [](Call& c) {
         return reduced(c, nn::linear_cross_entropy(c[0], c[1], c[2], c[3].value(), c.optional("ignored_label")));
       }},
      {"nll_loss", [](Call& c) { return reduced(c, nn::nll_loss(c[0], c[1], label_options(c))); }},
      {"kl_divergence", [](Call& c) { return reduced(c, nn::kl_divergence(c[0], c[1], {c.flag("log_targets")})); }},
      {"binary_cross_entropy_with_logits",
       [](Call& c) { return reduced(c, nn::binary_cross_entropy_with_logits(c[0], c[1])); }},
      {"mse_loss", [](Call& c) { return reduced(c, nn::mse_loss(c[0], c[1])); }},
      {"l1_loss", [](Call& c) { return reduced(c, nn::l1_loss(c[0], c[1])); }},
      {"huber_loss", [](Call& c) { return reduced(c, nn::huber_loss(c[0], c[1], c.real("delta"))); }},
  };
}

}  // namespace

OpTable network_ops() {
  OpTable ops = products();
  ops.merge(image_ops());
  ops.merge(norms());
  ops.merge(losses());
  return ops;
}

}  // namespace paddle_dp::test
