#include "runtime/base/spans.h"

#include <unistd.h>

#include <chrono>
#include <mutex>
#include <utility>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

struct SpanRecorder {
  std::mutex mutex;  // Guards all below, and writes to `tracing`.
  int64_t since = 0;
  int64_t capacity = 0;
  RecordedSpans recorded;
};

SpanRecorder& span_recorder() {
  static auto& recorder = *new SpanRecorder;  // Threads may end spans while the process exits.
  return recorder;
}

}  // namespace

std::atomic<bool> detail::tracing = false;

int64_t span_clock() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

Span* detail::begin_span(std::string_view name, EventType type) {
  thread_local const pid_t thread = gettid();
  auto* span = new Span{.thread = thread, .type = type};
  name.copy(span->name.data(), span->name.size() - 1);
  span->start = span_clock();
  return span;
}

void detail::SpanEnd::operator()(Span* span) const noexcept {
  const std::unique_ptr<Span> ended(span);
  ended->end = span_clock();
  SpanRecorder& recorder = span_recorder();
  const std::scoped_lock lock(recorder.mutex);
  if (!is_tracing() || ended->start < recorder.since) return;
  recorder.recorded.spans.push_back(*ended);
  if (std::ssize(recorder.recorded.spans) <= recorder.capacity) return;
  recorder.recorded.spans.pop_front();
  ++recorder.recorded.dropped;
}

void start_recording(int64_t capacity) {
  SpanRecorder& recorder = span_recorder();
  const std::scoped_lock lock(recorder.mutex);
  require(!is_tracing(), "this process is being traced already; finish that trace first");
  recorder.since = span_clock();
  recorder.capacity = capacity;
  detail::tracing = true;
}

RecordedSpans stop_recording() {
  SpanRecorder& recorder = span_recorder();
  const std::scoped_lock lock(recorder.mutex);
  detail::tracing = false;
  return std::exchange(recorder.recorded, {});
}

}  // namespace paddle_dp
