#pragma once

#include <map>

#include "runtime/core/graph.h"
#include "runtime/cuda/card.h"

namespace paddle_dp::cuda {

/// What a library has chosen for each problem that it has seen. Callers keep other threads out while they use a plan.
template <class Key, class Plan>
class PlanCache {
 public:
  /// `make()` returns the plan, if it is new.
  template <class Make>
  Plan& find(const Key& key, const Make& make) {
    constexpr size_t most_plans = 4096;  // Shapes that follow the data would grow it for ever.
    auto known = plans_.find(key);
    if (known == plans_.end()) {
      if (plans_.size() >= most_plans)
        std::erase_if(plans_, [](const auto& entry) { return !entry.second.is_in_graph; });
      known = plans_.emplace(key, Entry{make()}).first;
    }
    known->second.is_in_graph |= Graph::capturing_stream(own_card()) != nullptr;
    return known->second.plan;
  }

 private:
  struct Entry {
    Plan plan;
    bool is_in_graph = false;  // A graph may run kernels that its plan owns, so that plan stays.
  };

  std::map<Key, Entry> plans_;
};

}  // namespace paddle_dp::cuda
