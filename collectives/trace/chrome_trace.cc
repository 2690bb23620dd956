// The Trace Event Format, as Perfetto and chrome://tracing read it: a rank is a process, and a span a complete event.
#include <array>
#include <map>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "collectives/trace/timeline.h"
#include "runtime/base/file.h"

namespace paddle_dp {
namespace {

// The whole is too large to build as one JSON value.
class TraceEventList {
 public:
  explicit TraceEventList(const std::filesystem::path& path) : file_(path) {}

  void add(const nlohmann::json& event) {
    constexpr size_t chunk_bytes = 1 << 20;
    text_ += std::exchange(separator_, ",\n");
    text_ += event.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
    if (text_.size() > chunk_bytes) file_.write(std::exchange(text_, {}));
  }

  void describe(const char* what, int rank, int thread, const nlohmann::json& arguments) {
    add({{"name", what}, {"ph", "M"}, {"pid", rank}, {"tid", thread}, {"args", arguments}});
  }

  void commit() {
    file_.write(text_ + "\n]}\n");
    file_.commit();
  }

 private:
  ReplacingFile file_;
  std::string text_ = R"({"displayTimeUnit":"ms","traceEvents":[)";
  const char* separator_ = "\n";
};

nlohmann::json complete_event(const Span& span, int rank) {
  constexpr std::array categories{"user", "loading", "forward", "backward", "communication", "update", "step"};
  const auto microseconds = [](int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; };
  return {{"name", span.name.data()},
          {"cat", categories.at(static_cast<size_t>(span.type))},
          {"ph", "X"},
          {"pid", rank},
          {"tid", span.thread},
          {"ts", microseconds(span.start)},
          {"dur", microseconds(span.end - span.start)}};
}

}  // namespace

void write_chrome_trace(const std::filesystem::path& path, const std::vector<Timeline>& timelines) {
  TraceEventList events(path);
  std::map<uint64_t, size_t> group_numbers;
  for (int rank = 0; rank < std::ssize(timelines); ++rank) {
    const Timeline& timeline = timelines[rank];
    events.describe("process_name", rank, 0, {{"name", fmt::format("rank {} on {}", rank, timeline.host)}});
    events.describe("process_sort_index", rank, 0, {{"sort_index", rank}});
    events.describe("thread_name", rank, timeline.thread, {{"name", "main"}});
    for (const Span& span : timeline.spans) {
      nlohmann::json event = complete_event(span, rank);
      if (span.group != 0) {
        const size_t group = group_numbers.emplace(span.group, group_numbers.size()).first->second;
        event["args"] = {{"group", group}, {"call", span.sequence}, {"bytes", span.bytes}};
      }
      events.add(event);
    }
  }
  events.commit();
}

}  // namespace paddle_dp
