#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <string_view>

namespace paddle_dp {

template <class T>
concept StatNumber = std::same_as<T, int64_t> || std::same_as<T, double>;

/// A named number of this process, which `StatRegistry` lists for as long as it lives. It is usually a static variable:
/// `static StatValue<int64_t> skipped_steps("skipped_steps");`. Thread-safe, and without a lock.
template <StatNumber T>
class StatValue {
 public:
  /// Throws `InvalidArgument` if the name is taken. With a `source`, the number follows what that returns: for a count
  /// that is kept elsewhere. The source may be called on any thread, and must not use the registry.
  explicit StatValue(std::string name, std::function<T()> source = {});
  ~StatValue();

  /// These return the new value.
  T increase(T amount = 1) { return value_.fetch_add(amount, std::memory_order_relaxed) + amount + from_source(); }
  T decrease(T amount = 1) { return increase(-amount); }
  T reset(T value = 0) {
    take(value);
    return value;
  }

  /// Like `reset`, but returns the old value. No increase is lost in between.
  T take(T value = 0) {
    const T outside = from_source();
    return value_.exchange(value - outside, std::memory_order_relaxed) + outside;
  }
  T get() const { return value_.load(std::memory_order_relaxed) + from_source(); }

 private:
  T from_source() const { return source_ ? source_() : 0; }

  const std::string name_;
  const std::function<T()> source_;
  std::atomic<T> value_ = 0;
};

/// All `StatValue`s of one type. Thread-safe.
template <StatNumber T>
class StatRegistry {
 public:
  static StatRegistry& instance();

  /// Null if there is none of this name.
  StatValue<T>* get(std::string_view name) const;
  /// Every value by its name. With `reset`, each then starts again from 0.
  std::map<std::string, T> publish(bool reset = false) const;

 private:
  friend class StatValue<T>;
  StatRegistry() = default;

  mutable std::mutex mutex_;
  std::map<std::string, StatValue<T>*, std::less<>> values_;
};

}  // namespace paddle_dp
