#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <paddle_dp/tracer.h>

#include "runtime/base/spans.h"

namespace paddle_dp {

/// What one rank has recorded, on the common clock, which starts with the trace.
struct Timeline {
  std::span<const Span> spans;  ///< In the order of their ends.
  int64_t dropped = 0;
  int32_t thread = 0;  ///< The one that started the trace.
  std::string host;
};

/// The timelines are by rank.
TraceSummary summarise(const std::vector<Timeline>& timelines);
std::vector<int> stragglers_among(const std::vector<StepSplit>& ranks);

void write_chrome_trace(const std::filesystem::path& path, const std::vector<Timeline>& timelines);

}  // namespace paddle_dp
