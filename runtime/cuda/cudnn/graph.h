#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include <cudnn.h>
#include <paddle_dp/dtype.h>
#include <paddle_dp/shape.h>

// Operation graphs, on cuDNN's backend API. Nothing in this folder needs a card, so that tests can ask the real library
// what it would do on one.
namespace paddle_dp::cuda::cudnn {

/// cuDNN has turned down a descriptor, a graph or an engine. Nothing has been queued.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The status's text, and the details of the calling thread's last error.
std::string describe(cudnnStatus_t status);

cudnnDataType_t type_of(DType dtype);

/// A shared handle to a descriptor, which keeps alive those that it refers to. Every method may throw a `Refusal`.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  explicit operator bool() const { return state_ != nullptr; }
  cudnnBackendDescriptor_t get() const;

  Descriptor& set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t count,
                      const void* values);
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return set_all(name, type, 1, &value);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, std::span<const int64_t> values) {
    return set_all(name, CUDNN_TYPE_INT64, values.size(), values.data());
  }
  Descriptor& refer(cudnnBackendAttributeName_t name, std::span<const Descriptor> others);
  /// Does nothing if `other` is empty.
  Descriptor& refer(cudnnBackendAttributeName_t name, const Descriptor& other);
  Descriptor finalize();

  /// Reads up to `room` values, and returns how many there are.
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, size_t room, void* values) const;
  /// The same for descriptors of `type`.
  std::vector<Descriptor> read(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type, int64_t room) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// A tensor of a graph.
struct Node {
  Descriptor descriptor;
  Shape shape, strides;
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
};

/// For each entry of a batch, how much of a product's m, n and k is real. Each is optional.
struct ProductSizes {
  Descriptor m, n, k;
};

/// Collects operations. A tensor in memory is named by its `slot`: its place in the list of addresses of a run.
class Graph {
 public:
  /// A constant that is passed from the host with each run.
  struct Constant {
    int64_t id;
    float value;
  };

  /// `offsets`, if given, holds the element at which each entry of the batch starts.
  Node memory(int slot, cudnnDataType_t type, const Shape& shape, const Shape& strides, const Node& offsets = {});
  Node constant(float value);
  /// A value that never reaches memory. It is contiguous unless it has `strides`.
  Node between(cudnnDataType_t type, const Shape& shape, const Shape& strides = {}, const Node& offsets = {});

  /// These write to `result`, and return it.
  Node multiply(const Node& a, const Node& b, const ProductSizes& sizes, const Node& result);
  Node reduce(cudnnReduceTensorOp_t reduction, const Node& x, const Node& result);
  Node map(cudnnPointwiseMode_t mode, const std::vector<Node>& inputs, const Node& result);

  /// The result is shaped as the first input. Comparisons and logic give booleans, and all else floats.
  Node map(cudnnPointwiseMode_t mode, const std::vector<Node>& inputs);
  /// Each element's position along `axis`.
  Node index(const Node& like, int64_t axis, cudnnDataType_t type, cudnnDataType_t computed_in);
  /// Swaps the last two axes.
  Node transpose(const Node& x, cudnnDataType_t type, const Node& offsets = {});
  void add(const Descriptor& operation) { operations_.push_back(operation); }

  const std::vector<Descriptor>& operations() const { return operations_; }
  const std::vector<int>& slots() const { return slots_; }
  const std::vector<Constant>& constants() const { return constants_; }
  static int64_t id_of_slot(int slot) { return slot + 1; }

 private:
  static constexpr int64_t most_slots = 100;

  void add_pointwise(const Descriptor& function, const std::vector<Node>& inputs, const Node& result);

  std::vector<Descriptor> operations_;
  std::vector<int> slots_;
  std::vector<Constant> constants_;
  int64_t last_id_ = most_slots;
};

Shape dense_strides(const Shape& shape);
/// A shape or strides with the last two entries swapped.
Shape transposed(const Shape& four_axes);

}  // namespace paddle_dp::cuda::cudnn
