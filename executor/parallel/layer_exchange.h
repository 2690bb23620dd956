#pragma once

#include <unordered_map>

#include <paddle_dp/communicator.h>
#include <paddle_dp/module.h>

namespace paddle_dp {

/// The sums that layers such as batch norm make in the middle of a step. A layer in a branch that only some ranks
/// take would pair up with the wrong call, or with none, so the ranks first compare where they are.
class LayerExchange {
 public:
  /// Collective. It stays idle unless the model has buffers, as every layer with statistics has.
  LayerExchange(const Communicator& world, const nn::Module& model);

  bool is_idle() const { return !world_; }
  /// Collective. `layer` is one of the calling layer's parameters.
  void sum(const Tensor& values, const Variable& layer) const;
  /// Collective: this rank makes no more sums in this step.
  void finish_step() const;

 private:
  void agree_on(int64_t place) const;

  std::optional<Communicator> world_;
  nn::NamedVariables parameters_;
  std::unordered_map<const Tensor*, int64_t> place_of_value_;
};

}  // namespace paddle_dp
