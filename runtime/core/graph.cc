#include "runtime/core/graph.h"

#include <atomic>
#include <mutex>

#include <paddle_dp/error.h>

#include "runtime/base/log.h"
#include "runtime/core/device_driver.h"

namespace paddle_dp {
namespace {

thread_local const Stream* stream_in_capture = nullptr;

// All graphs are captured on one stream, one after another, and so share the room that their kernels take for scratch.
// That is safe because they all run on the compute stream. Each graph holds a reference.
struct CaptureStream {
  std::mutex capturing, mutex;
  std::shared_ptr<const Stream> stream;  // Guarded by `mutex`.
};

CaptureStream& capture_stream() {
  static auto& state = *new CaptureStream;
  return state;
}

std::shared_ptr<const Stream> capture_stream_of(Device device) {
  CaptureStream& state = capture_stream();
  const std::scoped_lock lock(state.mutex);
  if (!state.stream) state.stream = std::make_shared<const Stream>(device);
  return state.stream;
}

}  // namespace

std::optional<Graph> Graph::capture(Device device, const std::function<void()>& queue_work) {
  DeviceDriver& driver = driver_of(device.kind);
  if (!driver.has_graphs()) return std::nullopt;
  const std::scoped_lock one_at_a_time(capture_stream().capturing);
  const std::shared_ptr<const Stream> stream = capture_stream_of(device);
  try {
    const auto leave = [](const Stream*) { stream_in_capture = nullptr; };
    const std::unique_ptr<const Stream, decltype(leave)> scope(stream_in_capture = stream.get(), leave);
    return Graph(device, driver.capture_graph(*stream, queue_work), stream);
  } catch (const DeviceError& error) {
    static std::atomic_flag has_warned;
    if (!has_warned.test_and_set())
      log_warning("a step is replayed without a graph, which is slower: {}", error.what());
    return std::nullopt;
  }
}

void Graph::launch() const { driver_of(device_.kind).launch_graph(native_.get(), Stream::compute(device_)); }

const Stream* Graph::capturing_stream(Device device) {
  return stream_in_capture != nullptr && stream_in_capture->device() == device ? stream_in_capture : nullptr;
}

bool Graph::may_use_memory_of(const void* native_stream) {
  CaptureStream& state = capture_stream();
  const std::scoped_lock lock(state.mutex);
  return state.stream.use_count() > 1 && state.stream->native() == native_stream;
}

}  // namespace paddle_dp
