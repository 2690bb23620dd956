#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <paddle_dp/device.h>

namespace paddle_dp {

/// A list of kernels and copies that a card takes in one launch, with the addresses that they were captured with.
class Graph {
 public:
  /// Captures what `queue_work` puts on the compute stream, and runs none of it. Empty if the device has no graphs, or
  /// if that work cannot be captured, as when a kernel runs on the host.
  static std::optional<Graph> capture(Device device, const std::function<void()>& queue_work);

  /// Queues it on the compute stream.
  void launch() const;

  /// While this thread is in `capture`, the stream that stands for the compute stream of `device`. Otherwise null.
  /// It is a stream of its own, so that other threads can go on using the real one.
  static const Stream* capturing_stream(Device device);
  /// Whether a graph may still use the memory that was allocated for the stream with this handle.
  static bool may_use_memory_of(const void* native_stream);

 private:
  Graph(Device device, std::shared_ptr<void> native, std::shared_ptr<const Stream> stream)
      : device_(device), native_(std::move(native)), stream_(std::move(stream)) {}

  Device device_;
  std::shared_ptr<void> native_;
  std::shared_ptr<const Stream> stream_;
};

}  // namespace paddle_dp
