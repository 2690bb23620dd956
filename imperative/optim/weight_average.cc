#include <paddle_dp/ops.h>
#include <paddle_dp/weight_average.h>

#include "runtime/base/check.h"

namespace paddle_dp::nn {

namespace {

constexpr const char* updates_name = "#updates";

}  // namespace

WeightAverage::WeightAverage(const Module& model, double decay)
    : decay_(decay), updates_(add_buffer(updates_name, Tensor::zeros({}, int64))) {
  require(decay >= 0 && decay <= 1, "WeightAverage: the decay must be between 0 and 1, not {}", decay);
  for (const auto& [name, parameter] : model.named_parameters()) {
    require(parameter.keyed_rows() == nullptr, "WeightAverage: {} is a keyed table, of which it cannot keep a copy",
            name);
    pairs_.push_back({parameter, add_buffer(name, parameter.value().clone()), true});
  }
  for (const auto& [name, buffer] : model.named_buffers())
    pairs_.push_back({buffer, add_buffer(name, buffer.value().clone()), false});
}

void WeightAverage::update() const {
  const double earlier = updates_.item();
  updates_.value().fill(earlier + 1);
  for (const auto& [current, average, is_averaged] : pairs_) {
    const Variable now = current.detach();
    average.value().copy_from((is_averaged && earlier > 0 ? average + (now - average) * (1 - decay_) : now).value());
  }
}

NamedTensors WeightAverage::weights() const {
  NamedTensors tensors = state();
  tensors.erase(updates_name);
  return tensors;
}

void WeightAverage::swap() const {
  for (const Pair& pair : pairs_) {
    const Tensor held = pair.current.value().clone();
    pair.current.value().copy_from(pair.average.value());
    pair.average.value().copy_from(held);
  }
}

}  // namespace paddle_dp::nn
