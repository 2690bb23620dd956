#include <paddle_dp/stats.h>

#include "runtime/base/check.h"

namespace paddle_dp {

template <StatNumber T>
StatValue<T>::StatValue(std::string name, std::function<T()> source)
    : name_(std::move(name)), source_(std::move(source)) {
  StatRegistry<T>& registry = StatRegistry<T>::instance();
  const std::scoped_lock lock(registry.mutex_);
  require(registry.values_.emplace(name_, this).second, "there already is a StatValue named '{}'", name_);
}

template <StatNumber T>
StatValue<T>::~StatValue() {
  StatRegistry<T>& registry = StatRegistry<T>::instance();
  const std::scoped_lock lock(registry.mutex_);
  registry.values_.erase(name_);
}

template <StatNumber T>
StatRegistry<T>& StatRegistry<T>::instance() {
  static auto& registry = *new StatRegistry;  // Outlives every value.
  return registry;
}

template <StatNumber T>
StatValue<T>* StatRegistry<T>::get(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const auto found = values_.find(name);
  return found == values_.end() ? nullptr : found->second;
}

template <StatNumber T>
std::map<std::string, T> StatRegistry<T>::publish(bool reset) const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, T> published;
  for (const auto& [name, value] : values_) published[name] = reset ? value->take() : value->get();
  return published;
}

template class StatValue<int64_t>;
template class StatValue<double>;
template class StatRegistry<int64_t>;
template class StatRegistry<double>;

}  // namespace paddle_dp
