// The layers. Each takes its sizes from its input and its state.
#include <paddle_dp/sequence.h>

#include "tests/peers/run_ops.h"

namespace paddle_dp::test {
namespace {

template <class Layer>
Layer loaded(Call& c, const Layer& layer) {
  c.load(layer);
  return layer;
}

template <class Size>
Variable convolved(Call& c) {
  Generator rng{0};
  const nn::ConvLayerOptions<Size> options{c.size<Size>("stride"), c.size<Size>("padding"), c.size<Size>("dilation"),
                                           c.integer("groups"),    c.flag("bias"),          c.activation()};
  return loaded(c, nn::Conv<Size>(c[0].size(1), c.integer("outputs"), c.size<Size>("window"), rng, options))(c[0]);
}

template <class Size>
Variable convolved_back(Call& c) {
  Generator rng{0};
  const nn::ConvTransposeLayerOptions<Size> options{
      c.size<Size>("stride"),   c.size<Size>("padding"), c.size<Size>("output_padding"),
      c.size<Size>("dilation"), c.integer("groups"),     c.flag("bias")};
  return loaded(
      c, nn::ConvTranspose<Size>(c[0].size(1), c.integer("outputs"), c.size<Size>("window"), rng, options))(c[0]);
}

nn::Linear linear_layer(const Call& c) {
  Generator rng{0};
  return {c[0].size(-1), c.integer("outputs"), rng, {c.flag("bias"), c.activation()}};
}

Variable dropped(Call& c) {
  Generator rng{0};
  return loaded(c, nn::Dropout(c.real("rate"), rng))(c[0]);
}

Variable embedded(Call& c) {
  Generator rng{0};
  const Tensor table = c.tensor("state.weight");
  const nn::EmbeddingOptions options{c.flag("sparse"), c.optional("padding_id")};
  if (!c[1]) return loaded(c, nn::Embedding(table.size(0), table.size(1), rng, options))(c[0]);
  const nn::EmbeddingBag layer(table.size(0), table.size(1), bag_options(c).pooling, rng, options);
  return loaded(c, layer)(c[0].value(), c[1].value());
}

Variable batch_normalised(Call& c) {
  const nn::BatchNormOptions options{c.real("epsilon"), c.real("momentum"), c.activation(), c.flag("synchronised")};
  return loaded(c, nn::BatchNorm(c[0].size(1), options))(c[0]);
}

Variable self_or_cross_attended(Call& c) {
  Generator rng{0};
  const auto layer = loaded(c, nn::MultiHeadAttention(c[0].size(2), c.integer("heads"), rng, {c.real("dropout")}));
  return c[1] ? layer(c[0], c[1], attention_options(c)) : layer(c[0], attention_options(c));
}

Variable transformed(Call& c) {
  Generator rng{0};
  const nn::TransformerBlockOptions options{c.optional("hidden_width"), c.says("activation", "relu") ? relu : gelu,
                                            c.flag("norm_first"),       c.real("epsilon"),
                                            c.real("dropout"),          c.real("attention_dropout")};
  return loaded(c, nn::TransformerBlock(c[0].size(2), c.integer("heads"), rng, options))(c[0], attention_options(c));
}

template <class Network>
Results recurred(Call& c) {
  Generator rng{0};
  const Network network(c[0].size(2), c.integer("width"), rng,
                        {c.integer("layers"), c.flag("bidirectional"), c.real("dropout")});
  const auto [output, state] = loaded(c, network).run(c[0], c.tensor("lengths"), {c[1], c[2]});
  return state.cell ? std::vector{output, state.hidden, state.cell} : std::vector{output, state.hidden};
}

OpTable op_layers() {
  return {
      {"Relu", [](Call& c) { return nn::Relu{}(c[0]); }},
      {"Gelu", [](Call& c) { return nn::Gelu{}(c[0]); }},
      {"GeluTanh", [](Call& c) { return nn::GeluTanh{}(c[0]); }},
      {"Sigmoid", [](Call& c) { return nn::Sigmoid{}(c[0]); }},
      {"Tanh", [](Call& c) { return nn::Tanh{}(c[0]); }},
      {"Silu", [](Call& c) { return nn::Silu{}(c[0]); }},
      {"Softplus", [](Call& c) { return nn::Softplus{}(c[0]); }},
      {"LeakyRelu", [](Call& c) { return nn::LeakyRelu{c.real("slope")}(c[0]); }},
      {"Softmax", [](Call& c) { return nn::Softmax{c.axis()}(c[0]); }},
      {"Flatten", [](Call& c) { return nn::Flatten{c.axis()}(c[0]); }},
      {"MaxPool2d",
       [](Call& c) {
         return nn::MaxPool2d{c.size<Size2d>("window"), pool_options(c)}(c[0]);
       }},
      {"AvgPool2d",
       [](Call& c) {
         return nn::AvgPool2d{c.size<Size2d>("window"), pool_options(c)}(c[0]);
       }},
      {"AdaptiveMaxPool2d", [](Call& c) { return nn::AdaptiveMaxPool2d{c.size<Size2d>("output")}(c[0]); }},
      {"AdaptiveAvgPool2d", [](Call& c) { return nn::AdaptiveAvgPool2d{c.size<Size2d>("output")}(c[0]); }},
  };
}

OpTable modules() {
  return {
      {"Linear", [](Call& c) { return loaded(c, linear_layer(c))(c[0]); }},
      {"Sequential",
       [](Call& c) {
         return loaded(c, nn::Sequential{linear_layer(c), nn::Tanh{}})(c[0]);
       }},
      {"LayerNorm", [](Call& c) { return loaded(c, nn::LayerNorm(c[0].size(-1), c.real("epsilon")))(c[0]); }},
      {"RmsNorm", [](Call& c) { return loaded(c, nn::RmsNorm(c[0].size(-1), c.real("epsilon")))(c[0]); }},
      {"GroupNorm",
       [](Call& c) { return loaded(c, nn::GroupNorm(c.integer("groups"), c[0].size(1), c.real("epsilon")))(c[0]); }},
      {"InstanceNorm",
       [](Call& c) {
         return loaded(c, nn::InstanceNorm(c[0].size(1), {c.real("epsilon"), c.flag("affine")}))(c[0]);
       }},
      {"Dropout", dropped},
      {"Embedding", embedded},
      {"EmbeddingBag", embedded},
      {"BatchNorm", batch_normalised},
      {"MultiHeadAttention", self_or_cross_attended},
      {"TransformerBlock", transformed},
      {"SimpleRnn", recurred<nn::SimpleRnn>},
      {"Gru", recurred<nn::Gru>},
      {"Lstm", recurred<nn::Lstm>},
      {"Conv1d", convolved<int64_t>},
      {"Conv2d", convolved<Size2d>},
      {"Conv3d", convolved<Size3d>},
      {"ConvTranspose1d", convolved_back<int64_t>},
      {"ConvTranspose2d", convolved_back<Size2d>},
      {"ConvTranspose3d", convolved_back<Size3d>},
  };
}

}  // namespace

OpTable layers() {
  OpTable ops = op_layers();
  ops.merge(modules());
  return ops;
}

}  // namespace paddle_dp::test
