// The Trace Event Format, as Perfetto and chrome://tracing read it: a rank is a process, and a span a complete event.
// The events are too many to be built as JSON values.
#include <array>
#include <map>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "collectives/trace/timeline.h"
#include "runtime/base/file.h"

namespace paddle_dp {
namespace {

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string metadata_events(const Timeline& timeline, int rank) {
  return fmt::format(R"({{"name":"process_name","ph":"M","pid":{0},"args":{{"name":{1}}}}},
{{"name":"process_sort_index","ph":"M","pid":{0},"args":{{"sort_index":{0}}}}},
{{"name":"thread_name","ph":"M","pid":{0},"tid":{2},"args":{{"name":"main"}}}})",
                     rank, json_string(fmt::format("rank {} on {}", rank, timeline.host)), timeline.thread);
}

std::string complete_event(const Span& span, int rank, std::map<uint64_t, size_t>& group_numbers) {
  constexpr std::array categories{"user", "loading", "forward", "backward", "communication", "update", "step"};
  std::string arguments;
  if (span.group != 0) {
    const size_t group = group_numbers.emplace(span.group, group_numbers.size()).first->second;
    arguments = fmt::format(R"(,"args":{{"group":{},"call":{},"bytes":{}}})", group, span.sequence, span.bytes);
  }
  return fmt::format(R"({{"name":{},"cat":"{}","ph":"X","pid":{},"tid":{},"ts":{},"dur":{}{}}})",
                     json_string(span.name.data()), categories.at(static_cast<size_t>(span.type)), rank, span.thread,
                     static_cast<double>(span.start) / 1e3, static_cast<double>(span.end - span.start) / 1e3,
                     arguments);
}

}  // namespace

void write_chrome_trace(const std::filesystem::path& path, const std::vector<Timeline>& timelines) {
  constexpr size_t chunk_bytes = 1 << 20;
  ReplacingFile file(path);
  std::string text = R"({"displayTimeUnit":"ms","traceEvents":[)";
  std::map<uint64_t, size_t> group_numbers;
  for (int rank = 0; rank < std::ssize(timelines); ++rank) {
    text += (rank == 0 ? "\n" : ",\n") + metadata_events(timelines[rank], rank);
    for (const Span& span : timelines[rank].spans) {
      text += ",\n" + complete_event(span, rank, group_numbers);
      if (text.size() > chunk_bytes) file.write(std::exchange(text, {}));
    }
  }
  file.write(text + "\n]}\n");
  file.commit();
}

}  // namespace paddle_dp
