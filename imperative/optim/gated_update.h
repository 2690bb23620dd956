#pragma once

#include <paddle_dp/optimizer.h>

namespace paddle_dp {

/// An update that is queued on the device before the host knows whether it will be applied, and by what factor its
/// gradients are scaled. `JudgeStep` decides both. Its kernels take every number that changes with the step from a
/// tensor, so they can be replayed.
class GatedUpdate {
 public:
  /// Whether the optimizer's rule is a kernel.
  static bool suits(const Optimizer& optimizer);
  /// Whether the parameter has had an update.
  static bool has_state(const Optimizer& optimizer, const Variable& parameter);

  /// Works out what `Optimizer::apply` would do next with these dense gradients, and changes nothing. Each parameter
  /// must have had an update before.
  GatedUpdate(const Optimizer& optimizer, std::vector<WeightGradient> gradients);

  /// The rates and the other numbers, as bytes on the CPU.
  const Tensor& settings() const { return kernel_.settings; }
  /// Adds the address of each tensor that `launch` uses, besides its arguments.
  void list_addresses(std::vector<int64_t>& addresses) const;
  /// `settings` is a copy on the device. `scales` has a float64[1] for each gradient, as in `UpdateTarget`.
  void launch(const Tensor& settings, std::span<const Tensor> scales) const { kernel_.launch(settings, scales); }
  /// Call it when the outcome is known. It counts the parameters' update, but not the optimizer's step.
  void finish(bool was_applied) const;

  /// What a rule's kernel contributes.
  struct Kernel {
    Tensor settings;
    std::vector<Tensor> operands;
    std::vector<Tensor> weights_with_half_copies;
    std::function<void(const Tensor& settings, std::span<const Tensor> scales)> launch;
  };

 private:
  Optimizer optimizer_;
  std::vector<WeightGradient> gradients_;
  Kernel kernel_;
};

}  // namespace paddle_dp
