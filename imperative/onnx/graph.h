#pragma once

#include <map>
#include <string>
#include <vector>

#include <paddle_dp/onnx_mapping.h>

namespace paddle_dp::onnx {

inline constexpr int absent = -1;

/// Its inputs and outputs are the numbers of values, or `absent`.
struct Node {
  std::string type;
  std::vector<int> inputs;
  Attributes attributes{};
  std::vector<int> outputs{};
  std::string_view op{};  ///< Ours, which it comes from.

  bool operator==(const Node&) const = default;
};

/// An input or output of the file.
struct Port {
  std::string name;
  int value = absent;
  DType dtype = float32;
  std::vector<std::variant<int64_t, std::string>> sizes;
};

/// What the file holds.
struct Graph {
  std::vector<Node> nodes;        ///< Each after those that make its inputs.
  std::vector<Tensor> constants;  ///< For each value. Undefined for an input, and for one that a node makes.
  std::vector<Port> inputs, outputs;
  std::map<std::string, std::string> metadata;
};

/// Whether each of `count` values is needed for those in `wanted`.
std::vector<bool> needed_values(const std::vector<Node>& nodes, size_t count, const std::vector<int>& wanted);

/// Adds to a graph, and gives the earlier value for a node or small constant that it already has.
class GraphBuilder {
 public:
  int add_input();
  int add_constant(const Tensor& tensor);
  int add_integers(const std::vector<int64_t>& values) { return add_constant(Tensor::from(values)); }
  int add(std::string_view type, std::vector<int> inputs, Attributes attributes = {});
  /// Its `outputs` say only how many it has.
  std::vector<int> add(Node node);

  Graph graph;

 private:
  std::map<std::string, int> small_constants_;
  std::multimap<std::vector<int>, size_t> nodes_by_inputs_;
};

/// ONNX's number for the type.
int64_t element_type(DType dtype);

}  // namespace paddle_dp::onnx
