#include "imperative/onnx/simplify.h"

#include <paddle_dp/ops.h>

namespace paddle_dp::onnx {
namespace {

void drop_unused(Graph& graph) {
  std::vector<int> outputs(graph.outputs.size());
  std::ranges::transform(graph.outputs, outputs.begin(), &Port::value);
  const std::vector<bool> needed = needed_values(graph.nodes, graph.constants.size(), outputs);
  std::erase_if(graph.nodes, [&](const Node& node) { return node.outputs.empty() || !needed[node.outputs[0]]; });
  for (size_t value = 0; value < needed.size(); ++value) {
    if (!needed[value]) graph.constants[value] = {};
  }
}

// A node that reads only the shape does not count.
std::map<int, int> count_users(const Graph& graph) {
  std::map<int, int> users;
  for (const Port& output : graph.outputs) ++users[output.value];
  for (const Node& node : graph.nodes) {
    for (const int input : node.inputs) users[input] += node.type == "Shape" ? 0 : 1;
  }
  return users;
}

// `product` is a Conv, or a Gemm with transposed weights, so the weight's first axis has the channels.
bool fold_batch_norm(Graph& graph, Node& product, const Node& norm) {
  std::vector<Variable> given;  // The weight, the norm's four, and perhaps the bias.
  for (const int value : {product.inputs[1], norm.inputs[1], norm.inputs[2], norm.inputs[3], norm.inputs[4]})
    given.emplace_back(graph.constants[value]);
  if (product.inputs.size() > 2) given.emplace_back(graph.constants[product.inputs[2]]);
  if (!std::ranges::all_of(given, [](const Variable& constant) { return static_cast<bool>(constant); })) return false;
  const Variable scale = given[1] * rsqrt(cast(given[4], float64) + std::get<double>(norm.attributes.at("epsilon")));
  const Variable shift = given[2] + scale * (given.size() > 5 ? given[5] - given[3] : -given[3]);
  Shape column{scale.size(0)};
  while (column.rank() < given[0].rank()) column.push_back(1);
  product.inputs.resize(1);
  for (const Variable& folded : {given[0] * reshape(scale, column), shift}) {
    product.inputs.push_back(static_cast<int>(graph.constants.size()));
    graph.constants.push_back(folded.value().to(given[0].dtype()));
  }
  return true;
}

}  // namespace

void simplify(Graph& graph) {
  drop_unused(graph);
  std::map<int, int> users = count_users(graph);
  std::map<int, Node*> products;
  for (Node& node : graph.nodes) {
    const bool is_linear = node.type == "Gemm" && node.attributes == Attributes{{"transB", 1}};
    if (node.type == "Conv" || is_linear) products[node.outputs[0]] = &node;
    if (node.inputs.empty() || users[node.inputs[0]] != 1) continue;
    const int source = node.inputs[0];
    if (node.type == "Transpose" && graph.constants[source] && node.attributes.contains("perm")) {
      graph.constants[node.outputs[0]] = graph.constants[source].permute(std::get<Shape>(node.attributes.at("perm")));
      node.outputs.clear();
    } else if (node.op == "batch_norm" && node.type == "BatchNormalization" && products.contains(source) &&
               fold_batch_norm(graph, *products[source], node)) {
      for (Node& later : graph.nodes) std::ranges::replace(later.inputs, source, node.outputs[0]);
      products[source]->outputs = std::exchange(node.outputs, {});
    }
  }
  drop_unused(graph);
}

}  // namespace paddle_dp::onnx
