#pragma once

#include <memory>
#include <optional>
#include <string>

#include <paddle_dp/optimizer.h>

#include "executor/state/tensor_slice.h"
#include "executor/sync/parameter_changes.h"
#include "imperative/autograd/gradient_control.h"

namespace paddle_dp {

using GradientForm = autograd::GradientControl::Form;

/// Starts the names of the parameters that an optimizer has and the model lacks.
inline constexpr std::string_view unnamed_prefix = "#";

/// One parameter of a `DataParallel`, on this rank.
struct SyncedParameter {
  /// Of the gradient that backward has left on the variable. It counts as absent if another `DataParallel` trains it.
  GradientForm own_form() const;
  /// Takes that gradient away, or replaces it.
  Gradient take_gradient() const;
  void put_gradient(const Gradient& gradient) const;

  std::string name;
  Variable variable;
  std::optional<Optimizer> optimizer{};
  /// Its place among the optimizers.
  std::optional<size_t> optimizer_number{};
  /// Null unless it is trained here, which needs an optimizer, and that it is not frozen.
  std::unique_ptr<autograd::GradientControl> control{};

  /// As in its `Placement`.
  std::optional<int> owner{};
  /// Its place in the order in which backward is expected to produce the gradients.
  int64_t position = 0;
  /// The piece that this rank updates and keeps optimizer state for. Its strategy sets it.
  TensorSlice slice{};
  mutable ParameterChanges changes{};

  /// What is known of it in the current step.
  struct InStep {
    /// The densest that any of this rank's sample groups has given.
    GradientForm form = GradientForm::absent;
    /// How many other gradients came before its first, if it is in a bucket.
    std::optional<int64_t> arrival{};
    /// After `ParameterSync::reduce`: the gradient of `slice`, or of the whole parameter if `has_whole_sum`.
    Gradient sum{};
    bool has_whole_sum = false;
    /// This rank's share of the sum's squared norm, if its strategy has measured that itself.
    std::optional<double> squared_norm{};
  } step{};
};

}  // namespace paddle_dp
