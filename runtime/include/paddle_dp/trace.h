#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

namespace paddle_dp {

/// What a stretch of time was spent on. A trace's summary is made from the `step`, `loading` and `communication` ones.
enum class EventType : uint8_t { user, loading, forward, backward, communication, update, step };

namespace detail {

struct Span;
struct SpanEnd {
  void operator()(Span* span) const noexcept;
};
extern std::atomic<bool> tracing;
Span* begin_span(std::string_view name, EventType type);

}  // namespace detail

/// Whether this process is being traced, in case a name is costly to make.
inline bool is_tracing() { return detail::tracing.load(std::memory_order_relaxed); }

/// A named stretch of the calling thread's time, from here to the end of the scope. Unless the process is being traced
/// it costs one load. The name is copied, up to 118 bytes. Scopes may nest, and any thread may open them.
class RecordEvent {
 public:
  explicit RecordEvent(std::string_view name, EventType type = EventType::user)
      : span_(is_tracing() ? detail::begin_span(name, type) : nullptr) {}

  /// Ends it before the scope does. Later calls do nothing.
  void end() { span_.reset(); }

 private:
  std::unique_ptr<detail::Span, detail::SpanEnd> span_;
};

/// Gives the number, from 1, of the step that this rank is opening, for `paddle-launch --status` to show. It costs a
/// few nanoseconds. `DataParallel` calls it; a program that only uses the collectives may do so itself.
void announce_step(int64_t step);

}  // namespace paddle_dp
