#pragma once

#include <array>
#include <cstdint>
#include <deque>

#include <paddle_dp/trace.h>

// Where this process keeps its ended `RecordEvent`s while it is being traced.
namespace paddle_dp {

/// Plain data, so that it can travel between ranks.
struct detail::Span {
  int64_t start = 0;  ///< As `span_clock` gives it.
  int64_t end = 0;
  /// Of a collective: its group and its number there, which are the same on all ranks, and its payload. Otherwise 0.
  uint64_t group = 0;
  int64_t bytes = 0;
  uint32_t sequence = 0;
  int32_t thread = 0;
  EventType type = EventType::user;
  std::array<char, 119> name{};  ///< Ends with a null.
};

using detail::Span;
/// Ends the span, and records it, when it is dropped.
using OpenSpan = std::unique_ptr<Span, detail::SpanEnd>;

/// Nanoseconds on this host's steady clock.
int64_t span_clock();

struct RecordedSpans {
  std::deque<Span> spans;  ///< In the order of their ends.
  int64_t dropped = 0;     ///< The earlier ones that there was no room for.
};

/// From now on, keeps the latest `capacity` spans. Throws `InvalidArgument` if the process is being traced already.
void start_recording(int64_t capacity);
RecordedSpans stop_recording();

}  // namespace paddle_dp
