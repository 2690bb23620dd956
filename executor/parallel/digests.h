#pragma once

#include <paddle_dp/communicator.h>
#include <paddle_dp/module.h>

namespace paddle_dp {

/// Notices replicas that have drifted apart. Each comparison takes the next stretch of the tensors, so that its cost
/// does not grow with the model.
class Digests {
 public:
  /// Collective. Throws, naming the tensor and a rank, if the ranks' stretches differ.
  void compare_next(const Communicator& world, const nn::NamedVariables& tensors, int64_t step, int64_t elements);

 private:
  size_t tensor_ = 0;
  int64_t element_ = 0;
};

}  // namespace paddle_dp
