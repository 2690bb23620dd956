#pragma once

#include <paddle_dp/module.h>

namespace paddle_dp::nn {

/// An exponential moving average (EMA) of a model's weights. It is a module, so that a checkpoint can hold it. Make it
/// when the model is on its device.
class WeightAverage : public Module {
 public:
  /// Each update keeps `decay` of the average.
  WeightAverage(const Module& model, double decay);

  /// Call it after each applied step. As in PyTorch's `AveragedModel`, the first call copies the weights, and the
  /// model's buffers are always copied.
  void update() const;
  /// The average under the model's own names, to save or to load into such a model.
  NamedTensors weights() const;
  /// Exchanges the average with the model's weights, to evaluate or save it. A second call undoes that.
  void swap() const;

 private:
  struct Pair {
    Variable current, average;
    bool is_averaged;
  };
  std::vector<Pair> pairs_;
  double decay_;
  Variable updates_;
};

}  // namespace paddle_dp::nn
