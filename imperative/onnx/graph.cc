#include "imperative/onnx/graph.h"

#include <algorithm>

namespace paddle_dp::onnx {

std::vector<bool> needed_values(const std::vector<Node>& nodes, size_t count, const std::vector<int>& wanted) {
  std::vector<bool> needed(count);
  for (const int value : wanted) needed[value] = true;
  for (size_t left = nodes.size(); left > 0; --left) {
    const Node& node = nodes[left - 1];
    if (std::ranges::none_of(node.outputs, [&](int value) { return needed[value]; })) continue;
    for (const int value : node.outputs) needed[value] = true;
    for (const int value : node.inputs) {
      if (value != absent) needed[value] = true;
    }
  }
  return needed;
}

int GraphBuilder::add_input() {
  graph.constants.emplace_back();
  return static_cast<int>(graph.constants.size()) - 1;
}

int GraphBuilder::add_constant(const Tensor& tensor) {
  constexpr int64_t few_elements = 8;
  const auto number = static_cast<int>(graph.constants.size());
  if (tensor.numel() <= few_elements) {
    const Tensor flat = tensor.to(cpu).contiguous();
    const auto [known, is_new] =
        small_constants_.emplace(to_string(flat).append(flat.data<char>(), flat.bytes()), number);
    if (!is_new) return known->second;
  }
  graph.constants.push_back(tensor);
  return number;
}

int GraphBuilder::add(std::string_view type, std::vector<int> inputs, Attributes attributes) {
  return add({std::string(type), std::move(inputs), std::move(attributes), {absent}, "size"})[0];
}

std::vector<int> GraphBuilder::add(Node node) {
  for (auto [next, end] = nodes_by_inputs_.equal_range(node.inputs); next != end; ++next) {
    const Node& earlier = graph.nodes[next->second];
    if (earlier.type == node.type && earlier.attributes == node.attributes &&
        earlier.outputs.size() == node.outputs.size())
      return earlier.outputs;
  }
  for (int& output : node.outputs) output = add_input();
  nodes_by_inputs_.emplace(node.inputs, graph.nodes.size());
  return graph.nodes.emplace_back(std::move(node)).outputs;
}

int64_t element_type(DType dtype) {
  static const std::map<DType, int64_t> numbers{{float32, 1}, {uint8, 2}, {int8, 3},     {int16, 5},    {int32, 6},
                                                {int64, 7},   {bool8, 9}, {float16, 10}, {float64, 11}, {bfloat16, 16}};
  return numbers.at(dtype);
}

}  // namespace paddle_dp::onnx
