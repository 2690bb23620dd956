// Usage: run_ops IN OUT. For each case in the metadata of IN, applies its op to the tensors "<case>/0", "<case>/1", ...
// and stores the result as "<case>/out" and, for the seed "<case>/seed", each input's gradient under the input's name.
#include <iostream>

#include <nlohmann/json.hpp>
#include <paddle_dp/safetensors.h>
#include <paddle_dp/sequence.h>

namespace paddle_dp::test {
namespace {

using In = const std::vector<Variable>&;
using Args = const std::vector<int64_t>&;
using OpTable = std::map<std::string, std::function<Variable(In, Args)>>;

OpTable element_ops() {
  OpTable ops{{"add", [](In x, Args) { return x[0] + x[1]; }},
              {"sub", [](In x, Args) { return x[0] - x[1]; }},
              {"mul", [](In x, Args) { return x[0] * x[1]; }},
              {"div", [](In x, Args) { return x[0] / x[1]; }},
              {"maximum", [](In x, Args) { return maximum(x[0], x[1]); }},
              {"minimum", [](In x, Args) { return minimum(x[0], x[1]); }},
              {"where", [](In x, Args) { return where(x[0].value(), x[1], x[2]); }},
              {"clamp", [](In x, Args) { return clamp(x[0], -0.5, 1); }},
              {"pow", [](In x, Args) { return pow(x[0], 1.5); }},
              {"leaky_relu", [](In x, Args) { return leaky_relu(x[0]); }}};
  const std::map<std::string, Variable (*)(const Variable&)> unary{{"abs", abs},
                                                                   {"exp", exp},
                                                                   {"log", log},
                                                                   {"sqrt", sqrt},
                                                                   {"relu", relu},
                                                                   {"sigmoid", sigmoid},
                                                                   {"tanh", tanh},
                                                                   {"softplus", softplus},
                                                                   {"silu", silu},
                                                                   {"gelu", gelu},
                                                                   {"gelu_tanh", gelu_tanh}};
  for (const auto& op : unary) ops[op.first] = [op](In x, Args) { return op.second(x[0]); };
  const std::map<std::string, Tensor (*)(const Variable&, const Variable&)> comparisons{
      {"lt", less}, {"le", less_equal}, {"gt", greater}, {"ge", greater_equal}, {"eq", equal}, {"ne", not_equal}};
  for (const auto& op : comparisons) ops[op.first] = [op](In x, Args) { return op.second(x[0], x[1]); };
  const std::map<std::string, Variable (*)(const Variable&, const Shape&, bool)> reductions{
      {"sum", sum}, {"mean", mean}, {"amax", max}, {"amin", min}, {"prod", product}, {"var", variance}};
  for (const auto& op : reductions)
    ops[op.first] = [op](In x, Args a) { return op.second(x[0], Shape(std::span(a).subspan(1)), a[0]); };
  return ops;
}

OpTable axis_ops() {
  return {{"softmax", [](In x, Args a) { return softmax(x[0], a[0]); }},
          {"log_softmax", [](In x, Args a) { return log_softmax(x[0], a[0]); }},
          {"logsumexp", [](In x, Args a) { return log_sum_exp(x[0], a[0]); }},
          {"argmax", [](In x, Args a) { return argmax(x[0], a[0]); }},
          {"argmin", [](In x, Args a) { return argmin(x[0], a[0]); }},
          {"flatten", [](In x, Args a) { return flatten(x[0], a[0]); }},
          {"permute", [](In x, Args a) { return permute(x[0], Shape(a)); }},
          {"narrow", [](In x, Args a) { return slice(x[0], a[0], a[1], a[2]); }},
          {"split",
           [](In x, Args a) {
             return split(x[0], a[0], {a[1], a[2]})[1];
           }},
          {"cat", [](In x, Args a) { return concat(x, a[0]); }},
          {"stack", [](In x, Args a) { return stack(x, a[0]); }},
          {"gather", [](In x, Args a) { return gather(x[0], a[0], x[1].value()); }},
          {"scatter", [](In x, Args a) { return scatter(x[0], a[0], x[1].value(), x[2]); }},
          {"scatter_add", [](In x, Args a) { return scatter_add(x[0], a[0], x[1].value(), x[2]); }},
          {"embedding", [](In x, Args) { return embedding(x[0], x[1].value()); }},
          {"embedding_bag", [](In x, Args a) {
             return embedding_bag(x[0], x[1].value(), x[2].value(), {static_cast<BagPooling>(a[0]), 0});
           }}};
}

OpTable network_ops() {
  return {{"matmul", [](In x, Args) { return matmul(x[0], x[1]); }},
          {"linear", [](In x, Args) { return linear(x[0], x[1], x[2]); }},
          {"conv2d",
           [](In x, Args a) {
             return conv2d(x[0], x[1], x[2], {{a[0], a[1]}, {a[2], a[3]}, {a[4], a[5]}, a[6]});
           }},
          {"max_pool2d",
           [](In x, Args a) {
             return max_pool2d(x[0], {a[0], a[1]}, {a[2], a[3]});
           }},
          {"avg_pool2d",
           [](In x, Args a) {
             return avg_pool2d(x[0], {a[0], a[1]}, {a[2], a[3]});
           }},
          {"adaptive_max_pool2d",
           [](In x, Args a) {
             return adaptive_max_pool2d(x[0], {a[0], a[1]});
           }},
          {"adaptive_avg_pool2d",
           [](In x, Args a) {
             return adaptive_avg_pool2d(x[0], {a[0], a[1]});
           }},
          {"layer_norm", [](In x, Args) { return layer_norm(x[0], x[1], x[2]); }},
          {"attention",
           [](In x, Args a) {
             return attention(x[0], x[1], x[2], {a[0] != 0, x.size() > 3 ? x[3].value() : Tensor{}});
           }},
          {"cross_entropy", [](In x, Args) { return nn::cross_entropy(x[0], x[1].value(), {0}).sum(); }},
          {"nll_loss", [](In x, Args) { return nn::nll_loss(x[0], x[1].value(), {0}).sum(); }},
          {"binary_cross_entropy_with_logits",
           [](In x, Args) { return nn::binary_cross_entropy_with_logits(x[0], x[1]).sum(); }},
          {"mse_loss", [](In x, Args) { return nn::mse_loss(x[0], x[1]).sum(); }},
          {"l1_loss", [](In x, Args) { return nn::l1_loss(x[0], x[1]).sum(); }},
          {"huber_loss", [](In x, Args) { return nn::huber_loss(x[0], x[1]).sum(); }}};
}

// A layer's own tensors are "<case>/<name>". Parameters are replaced by their gradients, and buffers by their new
// values.
class CaseRunner {
 public:
  CaseRunner(std::string prefix, NamedTensors& tensors) : prefix_(std::move(prefix)), tensors_(tensors) {}

  void run(const nlohmann::json& description) {
    std::vector<Variable> inputs;
    for (const bool is_strided : description["strided"]) {
      const std::string name = std::to_string(inputs.size());
      Variable input = tensors_.at(prefix_ + name);
      if (is_floating(input.dtype())) input = leaves_.emplace_back(name, Variable::parameter(input.value())).second;
      // Every second element of a transposed copy.
      if (is_strided)
        input = transpose(squeeze(slice(stack(std::vector(2, transpose(input, 0, -1)), -1), -1, 1, 1), -1), 0, -1);
      inputs.push_back(input);
    }
    const Variable result = apply(description["op"], inputs, description["args"]);
    tensors_[prefix_ + "out"] = result.value();
    if (result.requires_grad()) result.backward({.seed = tensors_.at(prefix_ + "seed")});
    for (const auto& [name, leaf] : leaves_)
      tensors_[prefix_ + name] = leaf.grad() ? leaf.grad() : Tensor::zeros(leaf.shape());
  }

 private:
  template <class Layer>
  Layer loaded(const Layer& layer) {
    for (const auto& [name, tensor] : layer.state())
      tensor.copy_from(std::exchange(tensors_.at(prefix_ + name), tensor));
    for (const auto& parameter : layer.named_parameters()) leaves_.push_back(parameter);
    return layer;
  }

  template <class Network>
  Variable recurrent(In x, Args a) {
    const auto [output, state] =
        loaded(Network(x[0].size(2), a[0], rng_, {a[1], a[2] != 0})).run(x[0], x[1].value(), {x[2], x[3]});
    return concat({flatten(output, 0), flatten(state.cell ? state.hidden + state.cell : state.hidden, 0)}, 0);
  }

  Variable apply(const std::string& op, In x, Args a) {
    if (op == "RNN") return recurrent<nn::SimpleRnn>(x, a);
    if (op == "GRU") return recurrent<nn::Gru>(x, a);
    if (op == "LSTM") return recurrent<nn::Lstm>(x, a);
    if (op == "MultiheadAttention") return loaded(nn::MultiHeadAttention(x[0].size(2), a[0], rng_))(x[0], x[1]);
    if (op == "TransformerEncoderLayer")
      return loaded(nn::TransformerBlock(x[0].size(2), a[0], rng_, {a[1], gelu, a[2] != 0}))(x[0]);
    if (op == "BatchNorm") {
      const nn::BatchNorm layer = loaded(nn::BatchNorm(x[0].size(1)));
      layer.train(a[0] != 0);
      return layer(x[0]);
    }
    OpTable ops = element_ops();
    ops.merge(axis_ops());
    ops.merge(network_ops());
    return ops.at(op)(x, a);
  }

  std::string prefix_;
  NamedTensors& tensors_;
  nn::NamedVariables leaves_;
  Generator rng_{0};
};

}  // namespace
}  // namespace paddle_dp::test

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  paddle_dp::Safetensors file = paddle_dp::load_safetensors(argv[1]);
  int status = 0;
  for (const auto& [name, description] : file.metadata) {
    try {
      paddle_dp::test::CaseRunner(name + "/", file.tensors).run(nlohmann::json::parse(description));
    } catch (const std::exception& error) {
      std::cerr << description << ": " << error.what() << '\n';
      status = 1;
    }
  }
  paddle_dp::save_safetensors(argv[2], file);
  return status;
}
