#include "executor/checkpoint/named_slots.h"

#include <fmt/format.h>

#include "executor/parallel/replica.h"

namespace paddle_dp {

std::vector<NamedSlot> named_slots(const Replica& replica) {
  std::unordered_map<const Tensor*, std::string> names;
  for (const auto& [name, parameter] : replica.model.named_parameters()) names[&parameter.value()] = name;
  Optimizer::State& optimizer = replica.optimizer.state();
  std::vector<NamedSlot> slots;
  for (size_t i = 0; i < optimizer.parameters.size(); ++i) {
    const std::string& name = names[&optimizer.parameters[i].value()];
    slots.push_back(
        {name.empty() ? fmt::format("{}{}", unnamed_prefix, i) : name, optimizer.parameters[i], optimizer.slots[i]});
  }
  return slots;
}

}  // namespace paddle_dp
