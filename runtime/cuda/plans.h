#pragma once

#include <map>

namespace paddle_dp::cuda {

/// What a library has chosen for each problem that it has seen. Callers keep other threads out while they use a plan.
template <class Key, class Plan>
class PlanCache {
 public:
  /// `make()` returns the plan, if it is new.
  template <class Make>
  Plan& find(const Key& key, const Make& make) {
    constexpr size_t most_plans = 4096;  // Shapes that follow the data would grow it for ever.
    if (const auto known = plans_.find(key); known != plans_.end()) return known->second;
    if (plans_.size() >= most_plans) plans_.clear();
    return plans_.emplace(key, make()).first->second;
  }

 private:
  std::map<Key, Plan> plans_;
};

}  // namespace paddle_dp::cuda
