#include "runtime/base/spans.h"

#include <unistd.h>

#include <algorithm>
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
  RecordedSpans recorded;  // Once it is full, a ring whose oldest span is at `dropped % capacity`.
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
  RecordedSpans& recorded = recorder.recorded;
  if (std::ssize(recorded.spans) < recorder.capacity) return recorded.spans.push_back(*ended);
  recorded.spans[recorded.dropped++ % recorder.capacity] = *ended;
}

Recording::Recording(int64_t capacity) {
  SpanRecorder& recorder = span_recorder();
  const std::scoped_lock lock(recorder.mutex);
  require(!is_tracing(), "this process is being traced already; finish that trace first");
  recorder.recorded.spans.reserve(capacity);  // Pages are taken only as it fills.
  recorder.since = span_clock();
  recorder.capacity = capacity;
  detail::tracing = true;
}

RecordedSpans Recording::stop() {
  if (std::exchange(stopped_, true)) return {};
  SpanRecorder& recorder = span_recorder();
  const std::scoped_lock lock(recorder.mutex);
  detail::tracing = false;
  std::vector<Span>& spans = recorder.recorded.spans;
  std::rotate(spans.begin(), spans.begin() + recorder.recorded.dropped % recorder.capacity, spans.end());
  return std::exchange(recorder.recorded, {});
}

}  // namespace paddle_dp
