#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <paddle_dp/selected_rows.h>
#include <paddle_dp/tensor.h>

namespace paddle_dp {

namespace autograd {
struct Node;
struct Access;
}  // namespace autograd

class KeyedRows;

/// Takes a hook off again. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  void remove() const;

 private:
  friend struct autograd::Access;
  std::weak_ptr<autograd::Node> node_;
  uint64_t id_ = 0;
};

struct ParameterOptions {
  /// Whether a gradient that only selects rows, as an embedding's does, stays a `SelectedRows`.
  bool sparse = false;
  /// For the library's own use: the rows of the keyed table that the parameter stands for. It has none itself.
  std::shared_ptr<KeyedRows> keyed_rows{};
};

struct BackwardOptions {
  /// The gradient of the output; 1 by default, for an output of one element.
  Tensor seed;
  /// Keeps the saved values, so that backward can run through the same ops again.
  bool keep_graph = false;
};

/// A shared handle to a tensor and to its place on the tape. One thread at a time may use a tape.
class Variable {
 public:
  /// Holds nothing, and converts to false.
  Variable() = default;
  Variable(const Variable&) = default;
  Variable(Variable&&) = default;
  /// Makes this handle refer to another variable. `x[0] = y` does not compile, as it would change nothing.
  Variable& operator=(const Variable&) & = default;
  Variable& operator=(Variable&&) & = default;
  ~Variable() = default;
  /// A constant: no gradient flows into it.
  Variable(Tensor value);
  /// A leaf that collects its gradient. It shares the memory of a contiguous `value`.
  static Variable parameter(const Tensor& value, const ParameterOptions& options = {});

  explicit operator bool() const { return state_ != nullptr; }
  /// An undefined tensor if the variable holds nothing.
  const Tensor& value() const;
  const Shape& shape() const { return value().shape(); }
  int rank() const { return value().rank(); }
  int64_t size(int axis) const { return value().size(axis); }
  int64_t numel() const { return value().numel(); }
  DType dtype() const { return value().dtype(); }
  Device device() const { return value().device(); }
  double item() const { return value().item(); }
  /// The same memory, as a constant.
  Variable detach() const { return value(); }
  /// A view of one entry of the first axis, without that axis. A negative `index` counts from the end.
  Variable operator[](int64_t index) const;
  Variable operator[](std::floating_point auto index) const = delete;

  bool requires_grad() const;
  /// Whether a parameter was made with `ParameterOptions::sparse`.
  bool is_sparse() const;
  /// Null unless this is the `weight` of a keyed table.
  KeyedRows* keyed_rows() const;
  /// Freezes or thaws a parameter. No gradient flows into a frozen one.
  void set_requires_grad(bool required) const;

  /// Adds this value's gradient to that of every parameter that it was computed from, in a fixed order.
  void backward(const BackwardOptions& options = {}) const;

  /// What a parameter has collected since it was last cleared.
  const Gradient& gradient() const;
  /// The same as a dense tensor, or an undefined one if there is none.
  Tensor grad() const;
  /// Replaces it with a copy of a gradient that the caller computed.
  void set_gradient(const Gradient& gradient) const;
  void clear_gradient() const { set_gradient({}); }

  /// `hook` sees this value's whole gradient in each backward, before it flows on or is collected, and may assign
  /// another of the same shape. It must not write into the tensor that it is given. Hooks run in the order added.
  HookHandle add_hook(std::function<void(Gradient&)> hook) const;
  /// `hook` runs in each backward as soon as this parameter has collected its gradient.
  HookHandle on_gradient_ready(std::function<void()> hook) const;

  /// Whether both are handles to one variable.
  bool is(const Variable& other) const { return state_ == other.state_; }

 private:
  friend struct autograd::Access;
  struct State;
  std::shared_ptr<State> state_;
};

/// Prints the value as a tensor is printed, and whether it needs a gradient.
std::ostream& operator<<(std::ostream& out, const Variable& variable);

struct GradOptions {
  Variable seed;
  bool keep_graph = false;
  /// Records the backward pass, so that its results can be differentiated in turn. Implies `keep_graph`.
  bool create_graph = false;
};

/// The dense gradients of `output` with respect to `inputs`; zeros for one that it does not depend on.
/// No parameter's collected gradient changes. It is an error if `output` was not recorded, or if an input is the
/// result of an op that ran after it.
std::vector<Variable> grad(const Variable& output, const std::vector<Variable>& inputs,
                           const GradOptions& options = {});

/// The result of `block`, without keeping the values that it computes on the way: backward runs `block` again, with
/// the same random masks. It must hold what it uses, as it is copied and outlives this call.
Variable recompute(const std::function<Variable()>& block);

/// While one exists, this thread's ops are not recorded, unless it was made with `false`.
class NoGrad {
 public:
  explicit NoGrad(bool enabled = true);
  ~NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;

  static bool is_active();

 private:
  bool outer_;
};

/// While one exists, this thread's matrix products, convolutions and attention round their float32 operands to
/// `half` and give results of that type; sums, exponentials and losses give float32. Parameters stay float32, as the
/// master weights. `std::nullopt` turns casting off.
class Autocast {
 public:
  explicit Autocast(std::optional<DType> half);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

  static std::optional<DType> current();

 private:
  std::optional<DType> outer_;
};

}  // namespace paddle_dp
