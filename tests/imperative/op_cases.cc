#include "tests/imperative/op_cases.h"

#include <paddle_dp/sequence.h>

#include "imperative/ops/lstm.h"
#include "imperative/ops/support.h"

namespace paddle_dp::test {
namespace {

using In = const Inputs&;

Tensor ids(const std::vector<int64_t>& values, const Shape& shape) { return Tensor::from(values, shape); }

std::vector<OpCase> arithmetic_cases() {
  const auto unary = [](const std::string& name, Variable (*op)(const Variable&)) {
    return OpCase{name, {{2, 5}}, [op](In x) { return op(x[0]); }};
  };
  return {{"add", {{2, 1, 3}, {4, 1}}, [](In x) { return x[0] + x[1]; }},
          {"subtract", {{3}, {2, 3}}, [](In x) { return x[0] - x[1]; }},
          {"multiply", {{2, 3}, {}}, [](In x) { return x[0] * x[1] * x[0]; }},
          {"divide", {{2, 3}, {3}}, [](In x) { return x[0] / (x[1] * x[1] + 1); }},
          {"numbers", {{4}}, [](In x) { return 3 / (x[0] * x[0] + 2) - (1 - x[0]) / 4; }},
          {"maximum", {{2, 3}, {3}}, [](In x) { return maximum(x[0], x[1]) * minimum(x[0], x[1] * 2); }},
          {"clamp", {{9}}, [](In x) { return clamp(x[0], -0.5, 0.7); }},
          {"where", {{2, 3}, {3}}, [](In x) { return where(less(x[0], x[1]), x[0] * x[0], x[1]); }},
          {"log", {{5}}, [](In x) { return log(x[0] * x[0] + 1); }},
          {"sqrt", {{5}}, [](In x) { return sqrt(x[0] * x[0] + 1); }},
          {"pow", {{5}}, [](In x) { return pow(x[0] * x[0] + 1, -1.5) + pow(x[0], 3); }},
          {"leaky_relu", {{9}}, [](In x) { return leaky_relu(x[0], 0.1); }},
          {"softmax", {{2, 3, 4}}, [](In x) { return softmax(x[0], 1); }},
          {"log_softmax", {{3, 19}}, [](In x) { return log_softmax(x[0]); }},
          {"log1p", {{5}}, [](In x) { return log1p(x[0] * x[0]); }},
          {"rsqrt", {{5}}, [](In x) { return rsqrt(x[0] * x[0] + 1); }},
          {"steps", {{5}}, [](In x) { return x[0] * (sign(x[0]) + floor(x[0]) + round(x[0])); }},
          {"choices_with_numbers", {{9}}, [](In x) { return where(greater(x[0], 0.5), 2, maximum(x[0], -0.5)); }},
          {"compound_assignment",
           {{3}, {3}},
           [](In x) {
             Variable y = x[0] * 2;
             y += x[1], y *= y, y -= 1, y /= x[1] * x[1] + 1;
             return y;
           }},
          unary("sin", sin),
          unary("cos", cos),
          unary("erf", erf),
          unary("expm1", expm1),
          unary("abs", abs),
          unary("exp", exp),
          unary("relu", relu),
          unary("sigmoid", sigmoid),
          unary("tanh", tanh),
          unary("softplus", softplus),
          unary("silu", silu),
          unary("gelu", gelu),
          unary("gelu_tanh", gelu_tanh)};
}

std::vector<OpCase> shape_cases() {
  return {{"sum",
           {{2, 3, 2, 2}},
           [](In x) {
             return sum(x[0], {0, 2});
           }},
          {"sum_of_view",
           {{2, 3, 4}},
           [](In x) {
             return sum(permute(x[0], {2, 0, 1}), {1}, true);
           }},
          {"mean", {{2, 3}}, [](In x) { return mean(x[0]); }},
          {"variance", {{3, 4}}, [](In x) { return variance(x[0], {-1}); }},
          {"max", {{3, 4}}, [](In x) { return max(x[0], {0}) * min(x[0]); }},
          {"product", {{3, 4}}, [](In x) { return product(x[0], {1}); }},
          {"log_sum_exp", {{3, 4}}, [](In x) { return log_sum_exp(x[0], 0); }},
          {"reshape", {{2, 3, 2}}, [](In x) { return flatten(transpose(x[0], 0, 2)); }},
          {"broadcast_to",
           {{3, 1}},
           [](In x) {
             return broadcast_to(x[0], {2, 3, 2});
           }},
          {"split",
           {{2, 5}},
           [](In x) {
             const auto p = split(x[0], 1, {2, 1, 2});
             return p[0] * p[2] + p[1] * sum(x[0]);
           }},
          {"concat",
           {{2, 1}, {2, 3}},
           [](In x) {
             return concat({x[0], x[1], x[0]}, -1);
           }},
          {"stack",
           {{3}, {3}},
           [](In x) {
             return stack({x[0], x[1]}, 1);
           }},
          {"embedding",
           {{5, 3}},
           [](In x) {
             return embedding(x[0], ids({4, 0, 4, 2}, {2, 2}));
           }},
          {"embedding_dot",
           {{5, 3}, {2, 3}},
           [](In x) {
             return embedding_dot(x[0], ids({4, 0, 4, 2, 4, 1}, {2, 3}), x[1]);
           }},
          {"embedding_bag",
           {{5, 3}},
           [](In x) {
             return embedding_bag(x[0], ids({4, 1, 4, 1, 2}, {5}), ids({0, 3, 3, 4, 5}, {5}), {BagPooling::mean, 1});
           }},
          {"gather",
           {{3, 4}},
           [](In x) {
             return gather(x[0], 1, ids({3, 3, 0, 1}, {2, 2}));
           }},
          {"scatter_add",
           {{3, 2}, {2, 2}},
           [](In x) {
             return scatter_add(x[0], 0, ids({2, 0, 2, 1}, {2, 2}), x[1]);
           }},
          {"scatter", {{3, 2}, {2, 2}}, [](In x) {
             return scatter(x[0], 0, ids({2, 0, 1, 1}, {2, 2}), x[1]);
           }}};
}

std::vector<OpCase> rearranging_cases() {
  const auto padded = [](const std::string& name, PadMode mode) {
    return OpCase{name, {{2, 3, 4}}, [mode](In x) { return pad(x[0], {2, -1, 1, 2}, {mode, 0.5}); }};
  };
  const auto summed = [](const std::string& name, const char* equation, std::vector<Shape> shapes) {
    return OpCase{name, std::move(shapes), [equation](In x) { return einsum(equation, x); }};
  };
  const Tensor repeats = ids({2, 0, 2, 0}, {2, 2});
  return {{"entry", {{3, 2}}, [](In x) { return x[0][-1] * x[0][0]; }},
          {"stepped_slice", {{2, 7}}, [](In x) { return slice(x[0], 1, -6, 3, 2) * slice(x[0], 1, 0, 3, 3); }},
          {"cumsum", {{2, 5, 3}}, [](In x) { return cumsum(x[0], 1) + cumsum(x[0], -1); }},
          {"sort", {{5, 3}}, [](In x) { return sort(x[0], 0).values; }},
          {"topk", {{2, 9}}, [](In x) { return topk(x[0], 3).values; }},
          {"sample_variance", {{3, 4}}, [](In x) { return variance(x[0], 0, {.correction = 1}); }},
          {"odd_product",
           {{3, 2, 3}},
           [](In x) {
             return product(x[0], {0, 1}, true);
           }},
          {"flip",
           {{2, 3, 2}},
           [](In x) {
             return flip(x[0], {1, -1});
           }},
          {"repeat",
           {{2, 3}},
           [](In x) {
             return repeat_interleave(repeat(x[0], {2, 1, 2}), 2, 1);
           }},
          {"triangles", {{2, 3, 4}}, [](In x) { return tril(x[0], 1) + triu(x[0]); }},
          {"index_select",
           {{2, 4, 3}},
           [](In x) {
             return index_select(x[0], 1, ids({3, 0, 3}, {3}));
           }},
          {"masked_select",
           {{2, 3}},
           [](In x) {
             return masked_select(x[0], ids({1, 0, 7}, {3}));
           }},
          {"scatter_last", {{3, 2}, {3, 2}}, [=](In x) { return scatter(x[0], 0, repeats, x[1], {Repeats::last}); }},
          padded("constant_pad", PadMode::constant),
          padded("reflect_pad", PadMode::reflect),
          padded("replicate_pad", PadMode::replicate),
          padded("circular_pad", PadMode::circular),
          summed("einsum_chain", "...ij,jk,kl->...li", {{2, 2, 3}, {3, 2}, {2, 2}}),
          summed("einsum_diagonal", "iji,k", {{3, 2, 3}, {2}}),
          {"rotary",
           {{2, 2, 3, 4}},
           [](In x) {
             return rotary(x[0], {ids({5, 6, 7, 0, 1, 2}, {2, 3})});
           }},
          {"partial_rotary", {{3, 5}}, [](In x) {
             return rotary(x[0], {.frequencies = Tensor::from<float>({1, 0.25}), .interleaved = true});
           }}};
}

std::vector<OpCase> image_cases() {
  return {
      {"conv1d",
       {{2, 4, 7}, {2, 2, 3}, {2}},
       [](In x) {
         return conv1d(x[0], x[1], x[2], {2, 1, 1, 2});
       }},
      {"conv3d",
       {{2, 4, 4, 2, 3}, {2, 2, 2, 2, 2}, {2}},
       [](In x) {
         return conv3d(x[0], x[1], x[2], {{2, 1, 1}, 1, {2, 1, 1}, 2});
       }},
      {"conv_transpose1d",
       {{2, 2, 3}, {2, 3, 3}, {3}},
       [](In x) {
         return conv_transpose1d(x[0], x[1], x[2], {2, 1, 1});
       }},
      {"conv_transpose2d",
       {{2, 4, 2, 3}, {4, 1, 2, 2}, {2}},
       [](In x) { return conv_transpose2d(x[0], x[1], x[2], {.stride = 2, .groups = 2}); }},
      {"conv_transpose3d",
       {{2, 2, 3, 2, 2}, {2, 2, 3, 2, 1}, {4}},
       [](In x) {
         return conv_transpose3d(x[0], x[1], x[2], {2, {1, 0, 0}, 1, 1, 2});
       }},
      {"nearest",
       {{1, 2, 3, 4}},
       [](In x) {
         return interpolate(x[0], {7, 3});
       }},
      {"bilinear",
       {{1, 2, 3, 4}},
       [](In x) {
         return interpolate(x[0], {7, 3}, {Interpolation::bilinear});
       }},
      {"group_norm", {{2, 4, 3, 2}, {4}, {4}}, [](In x) { return group_norm(x[0], 2, x[1], x[2]); }},
      {"channels_last_group_norm", {{2, 5, 18}, {18}}, [](In x) { return group_norm(transpose(x[0], 1, 2), 3, x[1]); }},
      {"instance_norm", {{2, 2, 19}}, [](In x) { return instance_norm(x[0]); }}};
}

std::vector<OpCase> loss_cases() {
  const Tensor labels = ids({3, 9, 0}, {3});
  const Tensor weights = Tensor::from<float>({0.25, 1, 2, 0.125});
  return {{"weighted_cross_entropy",
           {{3, 4}},
           [=](In x) {
             return nn::cross_entropy(x[0], labels, {9, 0, weights}).mean();
           }},
          {"smoothed_cross_entropy",
           {{3, 4}},
           [=](In x) {
             return nn::cross_entropy(x[0], labels, {9, 0.1, weights}).mean();
           }},
          {"soft_cross_entropy",
           {{3, 4}, {3, 4}},
           [=](In x) {
             return nn::cross_entropy(x[0], softmax(x[1]), {{}, 0.1, weights}).mean();
           }},
          {"kl_divergence", {{3, 4}, {3, 4}}, [](In x) {
             return nn::kl_divergence(log_softmax(x[0]), softmax(x[1])).mean() +
                    nn::kl_divergence(x[0], x[1], {true}).mean();
           }}};
}

std::vector<OpCase> attention_cases() {
  const Tensor bias = Tensor::from<float>({0.5, -INFINITY, -1, 0, 2, -INFINITY}, {2, 3});
  return {
      {"rms_norm", {{2, 2, 18}, {18}}, [](In x) { return rms_norm(x[0], x[1]); }},
      {"grouped_attention",
       {{2, 4, 2, 2}, {2, 2, 3, 2}, {2, 2, 3, 1}},
       [](In x) { return attention(x[0], x[1], x[2], {.causal = true, .cached = true}); }},
      {"biased_attention", {{2, 2}, {3, 2}, {3, 2}}, [=](In x) { return attention(x[0], x[1], x[2], {.mask = bias}); }},
      {"packed_attention",
       {{2, 5, 2}, {1, 4, 2}},
       [](In x) {
         return attention(
             x[0], x[1], x[1],
             {.causal = true, .offsets = ids({0, 2, 2, 4, 5}, {5}), .key_offsets = ids({0, 1, 2, 4, 4}, {5})});
       }},
      {"attention_dropout", {{2, 2, 3, 2}, {2, 1, 3, 2}}, [](In x) {
         Generator rng{1};
         return attention(x[0], x[1], x[1], {.dropout = nn::Dropout(0.25, rng)});
       }}};
}

std::vector<OpCase> layer_cases() {
  return {{"matmul", {{2, 3, 4}, {4, 2}}, [](In x) { return matmul(x[0], x[1]); }},
          {"batched_matmul", {{2, 1, 2, 3}, {3, 2, 3}}, [](In x) { return matmul(x[0], transpose(x[1], 1, 2)); }},
          {"thin_matmul", {{2, 3, 18}, {2, 18, 1}}, [](In x) { return matmul(x[0], x[1]); }},
          {"vector_matmul", {{3}, {2, 3, 2}, {2}}, [](In x) { return matmul(matmul(x[0], x[1]), x[2]); }},
          {"linear", {{2, 2, 3}, {4, 3}, {4}}, [](In x) { return linear(x[0], x[1], x[2], Activation::relu); }},
          {"conv2d",
           {{2, 2, 4, 3}, {3, 2, 2, 2}, {3}},
           [](In x) { return conv2d(x[0], x[1], x[2], {.padding = 1, .activation = Activation::relu}); }},
          {"one_channel_conv2d",
           {{2, 1, 4, 5}, {16, 1, 3, 3}, {16}},
           [](In x) { return conv2d(x[0], x[1], x[2], {.padding = 1}); }},
          {"grouped_conv2d",
           {{1, 4, 5, 4}, {2, 2, 2, 2}},
           [](In x) {
             return conv2d(x[0], x[1], {}, {.stride = {2, 1}, .padding = {0, 1}, .dilation = 2, .groups = 2});
           }},
          {"max_pool2d", {{2, 2, 5, 4}}, [](In x) { return max_pool2d(x[0], 3, {.stride = 2, .padding = 1}); }},
          {"tiled_max_pool2d", {{1, 17, 5, 4}}, [](In x) { return max_pool2d(x[0], 2); }},
          {"avg_pool2d",
           {{1, 2, 5, 4}},
           [](In x) {
             return avg_pool2d(x[0], {3, 2}, {.padding = 1});
           }},
          {"adaptive_pool2d",
           {{1, 2, 5, 4}},
           [](In x) { return adaptive_avg_pool2d(x[0], 3) + adaptive_max_pool2d(x[0], 3); }},
          {"dropout",
           {{4, 5}},
           [](In x) {
             Generator rng{1};
             return nn::Dropout(0.5, rng)(x[0]);
           }},
          {"cross_entropy",
           {{2, 2, 5}},
           [](In x) {
             return nn::cross_entropy(x[0], ids({4, -1, 0, 2}, {2, 2}), {-1}).mean();
           }},
          {"nll_loss",
           {{3, 4}},
           [](In x) {
             return nn::nll_loss(x[0], ids({3, 9, 0}, {3}), {9}).mean();
           }},
          {"binary_cross_entropy",
           {{6}, {6}},
           [](In x) { return nn::binary_cross_entropy_with_logits(x[0], x[1]).mean(); }},
          {"regression_losses", {{6}, {6}}, [](In x) {
             return nn::mse_loss(x[0], x[1]).mean() + nn::l1_loss(x[0], x[1]).sum() + nn::huber_loss(x[0], x[1]).sum();
           }}};
}

Variable batch_norm(In x, bool training) {
  nn::BatchNorm layer(x[0].size(1), {.activation = Activation::relu});
  layer.to(x[0].dtype() == float64 ? float64 : float32);
  layer.to(x[0].device());
  layer.weight = x[1];
  layer.bias = x[2];
  layer.train(training);
  return layer(x[0], x.size() > 3 ? x[3] : Variable());
}

template <class Network>
Variable recurrent(In x) {
  Generator rng{1};
  const Network network(2, 2, rng, {.layers = 2, .bidirectional = true});
  network.to(x[0].dtype());
  network.to(x[0].device());
  const auto [output, state] = network.run(x[0], ids({1, 3}, {2}), {x[1], x[1] * 0.5});
  return concat({flatten(output, 0), flatten(state.cell ? state.hidden + state.cell : state.hidden, 0)}, 0);
}

std::vector<OpCase> fused_cases() {
  return {{"layer_norm", {{2, 2, 18}, {18}, {18}}, [](In x) { return layer_norm(x[0], x[1], x[2]); }},
          // Doubling is exact, where another sum would be rounded at the scale of its mean before the norm sees it.
          {"add_layer_norm",
           {{2, 2, 8}, {8}, {8}},
           [](In x) {
             const NormedResidual both = add_layer_norm({x[0], x[0]}, x[1], x[2]);
             return both.sum * both.normed;
           }},
          {"add_rms_norm",
           {{3, 5}, {3, 5}, {5}},
           [](In x) {
             const NormedResidual both = add_rms_norm({x[0], x[1]}, x[2]);
             return both.sum + both.normed;
           }},
          {"activated_linear",
           {{2, 2, 3}, {8, 3}, {8}},
           [](In x) { return activated_linear(x[0], x[1], x[2], gelu_tanh); }},
          {"batch_norm", {{3, 17, 2}, {17}, {17}}, [](In x) { return batch_norm(x, true); }},
          {"residual_batch_norm", {{3, 2, 2}, {2}, {2}, {3, 2, 2}}, [](In x) { return batch_norm(x, true); }},
          {"fixed_batch_norm", {{2, 2, 2, 2}, {2}, {2}}, [](In x) { return batch_norm(x, false); }},
          {"causal_self_attention", {{2, 4, 3}}, [](In x) { return attention(x[0], x[0], x[0], {.causal = true}); }},
          {"masked_attention",
           {{2, 2, 3}, {2, 3, 3}, {2, 3, 2}},
           [](In x) {
             return attention(x[0], x[1], x[2], {.mask = ids({1, 0, 1, 0, 0, 0}, {2, 1, 3})});
           }},
          {"simple_rnn", {{2, 3, 2}, {4, 2, 2}}, recurrent<nn::SimpleRnn>},
          {"gru", {{2, 3, 2}, {4, 2, 2}}, recurrent<nn::Gru>},
          {"lstm", {{2, 3, 2}, {4, 2, 2}}, recurrent<nn::Lstm>},
          {"lstm_weights",
           {{2, 1, 8}, {8, 2}, {1, 2}, {1, 2}},
           [](In x) { return lstm_over_time(widened(x[0]), widened(x[1]), widened(x[2]), widened(x[3])); }},
          {"recompute", {{2, 3}, {3}}, [](In x) {
             const Variable first = tanh(x[0]);
             const Variable second = first * x[1];
             return recompute([=] { return sigmoid(first * second) * x[1]; }) + second;
           }}};
}

}  // namespace

std::vector<OpCase> op_cases() {
  std::vector<OpCase> all;
  for (const auto& group : {arithmetic_cases(), shape_cases(), rearranging_cases(), image_cases(), loss_cases(),
                            attention_cases(), layer_cases(), fused_cases()})
    all.insert(all.end(), group.begin(), group.end());
  return all;
}

}  // namespace paddle_dp::test
