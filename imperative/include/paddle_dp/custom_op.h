#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include <paddle_dp/variable.h>

/// @file
/// An op computes its result on tensors, and records how to differentiate it:
///
///     Variable square(const Variable& x) {
///       return record("square", (x.detach() * x.detach()).value(), {x}, [x = Saved(x)](Backward& back) {
///         back.add(0, back.gradient() * back.use(x) * 2);
///       });
///     }
///
/// A derivative that is written in ops has higher derivatives. The library's own ops are made in the same way.

namespace paddle_dp {

namespace autograd {
class Engine;
}

struct FactoredRows;

/// A value that a derivative needs, with what it takes to notice that it has been overwritten.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Variable& input);
  /// For a constant, or for the op's own result, which `Backward::use_result` puts back on the tape.
  explicit Saved(const Tensor& result) : value_(result), version_(result.version()) {}

 private:
  friend class Backward;
  Tensor value_;
  uint64_t version_ = 0;
  std::shared_ptr<autograd::Node> node_;
};

/// What a derivative is given, and where it leaves its inputs' gradients. Inputs are numbered as in `record`.
class Backward {
 public:
  /// The gradient of the op's result.
  const Variable& gradient() const { return gradient_; }
  /// These throw if the value has changed since it was saved.
  Variable use(const Saved& input) const;
  Variable use_result(const Saved& result) const;

  /// Whether anything wants this input's gradient. Ask before costly work; `add` ignores what is not needed.
  bool needs(int input) const;
  /// A gradient of a broadcast shape is summed to the input's shape, and any is converted to the input's type.
  void add(int input, const Variable& gradient);
  void add(int input, const SelectedRows& gradient);
  /// For the library's own use.
  void add(int input, const FactoredRows& gradient);

  /// Whether this pass is recorded for a higher derivative. If it is, only ops may compute gradients.
  bool is_recorded() const { return !NoGrad::is_active(); }
  /// For an unrecorded pass: uninitialised, contiguous memory of the input's shape and type, to fill and `add`.
  /// Where possible it is the gradient's final place, which saves a copy.
  Tensor room_for(int input) const;
  /// For an unrecorded pass: adds to the entries of `axis` from `start` on, `step` apart.
  void add_to_slice(int input, int axis, int64_t start, const Tensor& gradient, int64_t step = 1);

 private:
  friend class autograd::Engine;
  Backward(autograd::Engine& engine, const std::shared_ptr<autograd::Node>& node, Variable gradient)
      : engine_(engine), node_(node), gradient_(std::move(gradient)) {}

  autograd::Engine& engine_;
  const std::shared_ptr<autograd::Node>& node_;
  Variable gradient_;
};

using Derivative = std::function<void(Backward&)>;

enum class Derivatives {
  any,         ///< The derivative is written in ops.
  first_only,  ///< It works on tensors. Differentiating it again is an error that names the op.
};

/// Returns `result`, on the tape if any input needs a gradient. `name` must outlive the tape, as a literal does.
/// An input may be undefined, as an absent bias is.
Variable record(std::string_view name, Tensor result, const std::vector<Variable>& inputs, Derivative derivative,
                Derivatives derivatives = Derivatives::any);

}  // namespace paddle_dp
