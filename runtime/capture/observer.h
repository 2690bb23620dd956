#pragma once

#include <span>
#include <string_view>
#include <utility>

#include <paddle_dp/kernel.h>

namespace paddle_dp::capture {

/// Sees what its thread does with tensors, for as long as it exists. A replay needs only the primitives, but an export
/// must also know which view, copy or read led from one op's result to the next op.
class Observer {
 public:
  /// While one exists, the thread's observer sees nothing.
  class Pause {
   public:
    Pause();
    ~Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    Observer* paused_;
  };

  /// Null if this thread has none, or it is paused.
  static Observer* current() {
    return detail::recording_threads.load(std::memory_order_relaxed) != 0 ? of_this_thread() : nullptr;
  }

  Observer();
  virtual ~Observer();
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  /// @name These are called in place of the members of `Tensor`, and do their work under a `Pause`
  /// @{
  virtual Tensor reshape(const Tensor& x, const Shape& shape) = 0;
  virtual Tensor slice(const Tensor& x, int axis, int64_t start, int64_t length, int64_t step) = 0;
  virtual Tensor permute(const Tensor& x, const Shape& order) = 0;
  virtual Tensor broadcast_to(const Tensor& x, const Shape& shape) = 0;
  virtual void copy(const Tensor& destination, const Tensor& source) = 0;
  /// @}

  virtual void before_launch(std::string_view primitive, std::span<const detail::Operand> operands) = 0;
  /// The host may then read or write the elements.
  virtual void before_host_access(const Tensor& tensor) = 0;

 private:
  static Observer* of_this_thread();
};

}  // namespace paddle_dp::capture
