#include "executor/parallel/layer_exchange.h"

#include <paddle_dp/collectives.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

constexpr int64_t end_of_step = -1;

}  // namespace

LayerExchange::LayerExchange(const Communicator& world, const nn::Module& model)
    : parameters_(model.named_parameters()) {
  if (world.size() > 1 && !model.named_buffers().empty()) world_ = world.split(0);
  for (const auto& [name, parameter] : parameters_) place_of_value_.emplace(&parameter.value(), place_of_value_.size());
}

void LayerExchange::sum(const Tensor& values, const Variable& layer) const {
  const auto place = place_of_value_.find(&layer.value());
  agree_on(place != place_of_value_.end() ? place->second : std::ssize(parameters_));
  all_reduce(*world_, values);
}

void LayerExchange::finish_step() const {
  if (world_) agree_on(end_of_step);
}

void LayerExchange::agree_on(int64_t place) const {
  std::vector<int64_t> places(world_->size(), place);
  const Tensor all = Tensor::wrap<int64_t>(places);
  all_gather(*world_, own_part(*world_, all), all);
  const auto other = std::ranges::find_if(places, [&](int64_t theirs) { return theirs != places[0]; });
  if (other == places.end()) return;
  const auto describe = [&](int64_t where) -> std::string {
    if (where == end_of_step) return "the end of the step";
    return where < std::ssize(parameters_) ? "the layer of " + parameters_[where].first : "a layer outside the model";
  };
  fail<Error>("every rank must run the same synchronised batch norms, but rank 0 is at {} and rank {} at {}",
              describe(places[0]), other - places.begin(), describe(*other));
}

}  // namespace paddle_dp
