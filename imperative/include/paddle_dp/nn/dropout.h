#pragma once

#include <optional>

#include <paddle_dp/module.h>
#include <paddle_dp/random.h>

/// @file
/// Dropout that does not depend on how a batch is split.

namespace paddle_dp::nn {

/// Which elements of a tensor belong to which sample of the batch.
struct SampleLayout {
  /// The axis along which the samples lie, such as 1 for [time, batch, width]. Empty for a tensor that all samples
  /// share, such as a weight.
  std::optional<int> axis = 0;
  /// Consecutive entries of that axis for each sample, such as the length for [batch * length, width].
  int64_t entries = 1;
  /// For packed sequences, in place of `entries`: sample `i` has the entries from `offsets[i]` up to `offsets[i + 1]`.
  Tensor offsets{};
};

/// While training, zeroes elements at `rate` and scales up the rest. Inside a step of a `DataParallel`, an element's
/// fate depends on the layer, the step, its sample's id and its place in that sample, and so not on how the batch is
/// split. The samples lie along axis 0 unless a layout says otherwise, and an input that does not fit is an error.
class Dropout : public Module {
 public:
  Dropout(double rate, Generator& rng, SampleLayout layout = {});
  Variable operator()(const Variable& x) const { return (*this)(x, layout_); }
  Variable operator()(const Variable& x, const SampleLayout& layout) const;

 private:
  friend struct DropoutDraw;
  double rate_;
  SampleLayout layout_;
  uint64_t key_;
  std::shared_ptr<Generator> outside_steps_;
};

}  // namespace paddle_dp::nn
