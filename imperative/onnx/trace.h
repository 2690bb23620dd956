#pragma once

#include <optional>
#include <tuple>

#include "imperative/onnx/graph.h"
#include "runtime/capture/observer.h"

namespace paddle_dp::onnx {

struct TracedValue {
  std::optional<Shape> shape{};  ///< Known of those that a tensor has held.
  std::optional<DType> dtype{};
  /// Of a constant, and of a small result that comes from constants alone.
  Tensor tensor{};
  int node = absent;  ///< That makes it. A constant and an input have none.
  bool depends_on_inputs = false;

  bool is_constant() const { return node == absent && !depends_on_inputs; }
};

/// One run of the function.
struct TracedRun {
  std::vector<Node> nodes;
  std::vector<TracedValue> values;
  std::vector<int> inputs, outputs;
};

/// Tells a tensor from every other for as long as the key exists, even once the tensor has gone.
class TensorKey {
 public:
  explicit TensorKey(const Tensor& tensor);
  bool operator<(const TensorKey& other) const { return fields_ < other.fields_; }
  bool operator==(const TensorKey& other) const { return fields_ == other.fields_; }

 private:
  std::weak_ptr<void> storage_;  // Keeps its address from being used again.
  std::tuple<const void*, const void*, DType, std::vector<int64_t>> fields_;
};

/// What `Mapping::derived` has made.
using DerivedConstants = std::map<TensorKey, Tensor>;

/// Records this thread's ops, and follows their tensors through views and copies.
class Trace final : public capture::Observer {
 public:
  explicit Trace(DerivedConstants& shared) : derived(shared) {}
  /// Null while a `Mapping` exists.
  static Trace* current() { return static_cast<Trace*>(Observer::current()); }

  Tensor add_input(const Tensor& example);
  /// Any tensor that it has not seen yet is a constant.
  int value_of(const Tensor& tensor);
  std::vector<int> add(Node node);
  /// A handle to the memory of `result` that stands for `value`, whatever other handles stand for.
  Tensor bind(const Tensor& result, int value);

  TracedRun run;
  DerivedConstants& derived;

 private:
  /// Of the tensors that share some memory.
  struct Memory {
    std::vector<TensorKey> known;
    /// Set once it holds anything that depends on the inputs. Only the `known` tensors can then be followed.
    std::string_view computed_by;
    bool was_written = false;
  };

  Tensor reshape(const Tensor& x, const Shape& shape) override;
  Tensor slice(const Tensor& x, int axis, int64_t start, int64_t length, int64_t step) override;
  Tensor permute(const Tensor& x, const Shape& order) override;
  Tensor broadcast_to(const Tensor& x, const Shape& shape) override;
  void copy(const Tensor& destination, const Tensor& source) override;
  void before_launch(std::string_view primitive, std::span<const detail::Operand> operands) override;
  void before_host_access(const Tensor& tensor) override;

  void attach(const Tensor& tensor, int value);
  Memory& memory_of(const Tensor& tensor);
  bool is_computed(const Tensor& tensor);
  /// Before its memory may be overwritten. Later ops will take it, and all that share it, as new tensors.
  void forget(const Tensor& tensor);

  std::map<TensorKey, int> values_of_tensors_;
  std::map<std::weak_ptr<void>, Memory, std::owner_less<>> memories_;
};

}  // namespace paddle_dp::onnx
