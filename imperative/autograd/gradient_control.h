#pragma once

#include <functional>
#include <optional>

#include <paddle_dp/variable.h>

#include "runtime/core/factored_rows.h"

// What autograd offers to the code that runs training steps. That code needs no other private header of autograd.
namespace paddle_dp::autograd {

/// Decides where, and whether, one parameter collects its gradient. A parameter has at most one at a time.
class GradientControl {
 public:
  /// `gate` is called before anything changes the gradient from outside this class: at the start of a backward that
  /// would reach the parameter, and in `set_gradient`. It may throw. If it returns false, that backward leaves the
  /// parameter out, as if it were frozen.
  GradientControl(Variable parameter, std::function<bool()> gate);
  ~GradientControl();
  GradientControl(const GradientControl&) = delete;
  GradientControl& operator=(const GradientControl&) = delete;

  static bool exists_for(const Variable& parameter);

  /// Makes `buffer`, of the parameter's shape, the place of its gradient, which is then always dense. Where it can, an
  /// op writes the gradient straight into it. An undefined tensor lifts this.
  void collect_into(const Tensor& buffer) const;
  /// `provide` is called when a gradient is about to be written and there is no buffer. It may call `collect_into`.
  void on_lack_of_buffer(std::function<void()> provide) const;

  /// If allowed, backward may store a table's gradient as weights times vectors, without multiplying them out.
  /// `Variable::gradient` multiplies them out if nobody has taken them.
  void allow_factors(bool allowed) const;
  /// Takes the gradient away if it consists of such factors alone.
  std::optional<FactoredRows> take_factors() const;

  enum class Form : uint8_t { absent, sparse, dense };
  Form form() const;
  /// Takes the gradient away, without a copy.
  Gradient take() const;
  /// Makes this the gradient, without a copy.
  void put(Gradient gradient) const;

  /// As `collect_into` has set it.
  const Tensor& buffer() const;
  /// How many hooks of both kinds the parameter has.
  size_t hooks() const;
  /// Has each replay of the recording that is under way leave the gradient as it is now, unless that is in `buffer`.
  void hand_over_gradient() const;

 private:
  Variable parameter_;
};

struct Leaf;

/// While one exists with `is_partial`, this thread's backward covers only a share of the batch. What it leaves on a
/// parameter without a `GradientControl` must be combined with the other shares before an optimizer may take it.
class PartialBackward {
 public:
  explicit PartialBackward(bool is_partial);
  ~PartialBackward();
  PartialBackward(const PartialBackward&) = delete;
  PartialBackward& operator=(const PartialBackward&) = delete;

  /// Backward calls it after it has added to the gradient.
  static void note_gradient_of(Leaf& leaf);
  /// Whether the gradient is still as such a backward has left it.
  static bool has_left_gradient_of(const Variable& parameter);

 private:
  bool outer_;
};

/// Gives every handle to a parameter or a buffer other memory, whose values the caller has made the same.
void replace_value(const Variable& variable, const Tensor& value);

/// `rows` of a keyed table, as a variable whose gradient its parameter collects. Only ops that give a table a sparse
/// gradient may use it.
Variable standing_for(const Variable& parameter, const Tensor& rows);

/// The sum of two gradients of one parameter: sparse if both are. Neither is changed.
Gradient add_gradients(const Gradient& first, const Gradient& second);

/// An undefined tensor for an absent gradient.
Tensor dense_gradient(const Gradient& gradient);

/// The numbers that a gradient stores: all of a dense one, the listed rows of a sparse one, or an undefined tensor.
Tensor stored_values(const Gradient& gradient);

}  // namespace paddle_dp::autograd
