#pragma once

#include <map>

#include <paddle_dp/custom_op.h>

#include "imperative/autograd/gradient_control.h"

namespace paddle_dp {

struct Variable::State {
  Tensor value;
  std::shared_ptr<autograd::Node> node;  // Null for a constant.
  bool is_model_state = false;           // Set for a parameter or a buffer, which `+=` writes in place.
  bool stands_for_float32 = false;       // See `nn::store_in_16_bits`.
};

namespace autograd {

/// What only parameters have.
struct Leaf {
  Gradient gradient;
  bool sparse = false;
  std::shared_ptr<KeyedRows> keyed_rows;
  bool frozen = false;
  /// Whether a sparse `gradient` is known to be merged.
  bool merged = false;
  /// `GradientControl` sets and explains these five.
  std::function<bool()> gate;
  std::function<void()> provide_buffer;
  Tensor buffer;
  bool may_keep_factors = false;
  std::optional<FactoredRows> factors;
  /// The version in which a `PartialBackward` has left `gradient`.
  std::optional<uint64_t> partial_version;
  std::map<uint64_t, std::function<void()>> ready_hooks;
};

/// A parameter or a recorded op. It does not hold its own value, so that only saved values outlive their variables.
struct Node {
  Node(std::string_view op_name, const Tensor& value);
  /// Frees a chain of any length without recursion.
  ~Node();

  /// For a parameter: adds to the gradient that it has collected.
  void collect(const Gradient& gradient) const;
  /// A parameter's buffer, which may be provided only now. Undefined if it has none.
  Tensor gradient_buffer() const;
  /// Uninitialised memory for a dense gradient: its buffer, if it has one.
  Tensor room_for_gradient() const;

  std::string_view name;
  /// Counts up as nodes are made, so a node's inputs all have lower numbers.
  uint64_t sequence;
  Shape shape;
  DType dtype;
  Device device;
  std::vector<std::shared_ptr<Node>> inputs;  // Null where no gradient is wanted.
  Derivative derivative;                      // Empty once a backward has released it.
  Derivatives derivatives = Derivatives::any;
  std::map<uint64_t, std::function<void(Gradient&)>> hooks;
  std::unique_ptr<Leaf> leaf;
};

/// A number higher than that of every node so far.
uint64_t next_sequence();

/// The library's way into variables.
struct Access {
  /// Null unless the variable requires a gradient.
  static const std::shared_ptr<Node>& node(const Variable& variable);
  /// Throws unless the variable is a parameter, frozen or not.
  static Node& parameter_node(const Variable& variable);
  static Leaf& leaf(const Variable& variable) { return *parameter_node(variable).leaf; }
  static Variable make(Tensor value, std::shared_ptr<Node> node);
  static bool& is_model_state(const Variable& variable) { return variable.state_->is_model_state; }
  static bool& stands_for_float32(const Variable& variable) { return variable.state_->stands_for_float32; }
  /// Gives every handle to a parameter or constant a new value, and drops its gradient.
  static void rebind(const Variable& variable, const Tensor& value);
  static HookHandle hook_handle(const std::shared_ptr<Node>& node, uint64_t id);
};

/// A parameter's sparse gradient, which is merged now unless it already was.
const SelectedRows& merged_gradient(Leaf& leaf);

}  // namespace autograd
}  // namespace paddle_dp
