#pragma once

#include <map>
#include <mutex>

namespace paddle_dp::cuda {

/// What a library has chosen for each problem that it has seen. Callers hold `mutex` while they use a plan, which also
/// keeps two threads from using the library's handle at once.
template <class Key, class Plan>
struct PlanCache {
  template <class... Args>
  Plan& find(const Key& key, const Args&... args) {
    constexpr size_t most_plans = 4096;  // Shapes that follow the data would grow it for ever.
    if (const auto known = plans.find(key); known != plans.end()) return known->second;
    if (plans.size() >= most_plans) plans.clear();
    return plans.try_emplace(key, args...).first->second;
  }

  std::mutex mutex;
  std::map<Key, Plan> plans;
};

}  // namespace paddle_dp::cuda
