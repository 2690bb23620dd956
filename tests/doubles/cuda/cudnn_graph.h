#pragma once

#include <array>
#include <cstring>
#include <map>
#include <vector>

#include <cudnn.h>

#include "tests/doubles/simulated_card.h"

// The meaning of cuDNN's operation graphs. Which graphs its engines match is tested against the real library instead.
namespace paddle_dp::doubles {

/// Any descriptor of the backend API. It holds copies of those that it refers to.
struct BackendDescriptor {
  bool has(cudnnBackendAttributeName_t name) const { return values.contains(name) || children.contains(name); }
  template <class T>
  std::vector<T> all(cudnnBackendAttributeName_t name) const {
    demand(values.contains(name), "a cuDNN descriptor lacks an attribute");
    std::vector<T> result(values.at(name).size() / sizeof(T));
    std::memcpy(result.data(), values.at(name).data(), result.size() * sizeof(T));
    return result;
  }
  template <class T>
  T one(cudnnBackendAttributeName_t name) const {
    return all<T>(name).at(0);
  }
  bool is(cudnnBackendAttributeName_t name) const { return has(name) && one<uint8_t>(name) != 0; }
  const BackendDescriptor& child(cudnnBackendAttributeName_t name) const {
    demand(children.contains(name), "a cuDNN descriptor lacks another that it must refer to");
    return *children.at(name).at(0);
  }

  cudnnBackendDescriptorType_t type;
  bool is_final = false;
  std::map<cudnnBackendAttributeName_t, std::string> values;
  std::map<cudnnBackendAttributeName_t, std::vector<std::shared_ptr<const BackendDescriptor>>> children;
};

/// The narrowest floating type among the graph's tensors.
cudnnDataType_t storage_type(const BackendDescriptor& graph);

/// Checks the addresses, which are by the tensors' ids, and queues the graph.
void queue_graph(const BackendDescriptor& graph, std::map<int64_t, void*> addresses, bool rounds_to_tf32,
                 Submission& submission);

using FourSizes = std::array<int64_t, 4>;

/// A tensor's values, with the last axis innermost.
struct GraphValues {
  explicit GraphValues(const FourSizes& sizes) : shape(sizes), numbers(sizes[0] * sizes[1] * sizes[2] * sizes[3]) {}

  /// An axis of size 1 is broadcast, and each of fewer heads serves a group of those of `whole`.
  int64_t offset(const FourSizes& at, const FourSizes& whole) const {
    int64_t result = 0;
    for (int axis = 0; axis < 4; ++axis)
      result = result * shape[axis] + (shape[axis] == whole[axis] ? at[axis] : at[axis] * shape[axis] / whole[axis]);
    return result;
  }
  /// Calls `visit(position, number)` for each element.
  template <class Visit>
  void for_each(const Visit& visit) {
    double* number = numbers.data();
    FourSizes at{};
    for (at[0] = 0; at[0] < shape[0]; ++at[0])
      for (at[1] = 0; at[1] < shape[1]; ++at[1])
        for (at[2] = 0; at[2] < shape[2]; ++at[2])
          for (at[3] = 0; at[3] < shape[3]; ++at[3]) visit(at, *number++);
  }

  FourSizes shape;
  std::vector<double> numbers;
};

using GraphOperands = std::map<cudnnBackendAttributeName_t, GraphValues*>;

/// The attribute that names the tensor which `operation` writes.
cudnnBackendAttributeName_t result_of(const BackendDescriptor& operation);
/// Fills in the result, which starts as zeros.
void compute_operation(const BackendDescriptor& operation, const GraphOperands& operands);

}  // namespace paddle_dp::doubles
