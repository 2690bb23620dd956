#pragma once

#include <array>
#include <cstdint>
#include <vector>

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
  std::vector<Span> spans;  ///< In the order of their ends.
  int64_t dropped = 0;      ///< The earlier ones that there was no room for.
};

/// While there is one, the process is being traced.
class Recording {
 public:
  /// Keeps the latest `capacity` spans. Throws `InvalidArgument` if there is one already.
  explicit Recording(int64_t capacity);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() { stop(); }

  /// Later calls return nothing.
  RecordedSpans stop();

 private:
  bool stopped_ = false;
};

}  // namespace paddle_dp
