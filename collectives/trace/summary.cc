// Splits each rank's step by what its training thread was doing.
//
// A collective cannot end on any rank before all have reached it. So its shortest duration on any rank, that of the
// last to come, is its cost, and the rest of another rank's duration is waiting. That needs no common clock.
#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include <fmt/core.h>

#include "collectives/rendezvous/names.h"
#include "collectives/trace/timeline.h"

namespace paddle_dp {
namespace {

using CallCosts = std::map<std::pair<uint64_t, uint32_t>, int64_t>;

CallCosts costs_of_calls(const std::vector<Timeline>& timelines) {
  CallCosts costs;
  for (const Timeline& timeline : timelines) {
    for (const Span& span : timeline.spans) {
      if (span.group == 0) continue;
      int64_t& cost = costs.emplace(std::pair(span.group, span.sequence), INT64_MAX).first->second;
      cost = std::min(cost, span.end - span.start);
    }
  }
  return costs;
}

// From when on every rank's record is whole.
int64_t horizon_of(const std::vector<Timeline>& timelines) {
  int64_t horizon = 0;
  for (const Timeline& timeline : timelines) {
    if (timeline.dropped > 0) horizon = std::max(horizon, timeline.spans.front().end);
  }
  return horizon;
}

// What is summarised of one rank.
struct StepWindow {
  int64_t start = 0, end = 0, steps = 0;
  int32_t thread = 0;
};

bool is_training_work(const Span& span) {
  return span.type == EventType::forward || span.type == EventType::backward || span.type == EventType::update;
}

// An epoch ends with a step that only finds the data used up. That one is not counted.
StepWindow window_of(const Timeline& timeline, int64_t horizon) {
  StepWindow window{horizon, horizon, 0, timeline.thread};
  int64_t last_work = std::ranges::any_of(timeline.spans, is_training_work) ? -1 : INT64_MAX;
  for (const Span& span : timeline.spans) {
    if (is_training_work(span)) last_work = span.end;
    if (span.type != EventType::step || span.start < horizon || last_work < span.start) continue;
    if (window.steps == 0) window = {.start = span.start, .thread = span.thread};
    if (span.thread != window.thread) continue;
    window.end = span.end;
    ++window.steps;
  }
  if (window.steps == 0 && !timeline.spans.empty()) window.end = std::max(horizon, timeline.spans.back().end);
  return window;
}

// What may hold at one time: on the training thread, but for the last.
enum Condition : uint8_t { in_step, in_loading, in_collective, peer_is_late, conditions };

struct Change {
  int64_t time;
  Condition condition;
  int depth;
};

std::vector<Change> changes_in(const Timeline& timeline, const StepWindow& window, const CallCosts& costs) {
  std::vector<Change> changes{{window.end, in_step, 0}};
  const auto add = [&](Condition condition, int64_t start, int64_t end) {
    changes.push_back({std::clamp(start, window.start, window.end), condition, 1});
    changes.push_back({std::clamp(end, window.start, window.end), condition, -1});
  };
  if (window.steps == 0) add(in_step, window.start, window.end);
  for (const Span& span : timeline.spans) {
    if (span.group != 0) add(peer_is_late, span.start, span.end - costs.at({span.group, span.sequence}));
    if (span.thread != window.thread) continue;
    if (span.type == EventType::step) add(in_step, span.start, span.end);
    if (span.type == EventType::loading) add(in_loading, span.start, span.end);
    if (span.type == EventType::communication) add(in_collective, span.start, span.end);
  }
  std::ranges::sort(changes, {}, &Change::time);
  return changes;
}

StepSplit split_of(const Timeline& timeline, const StepWindow& window, const CallCosts& costs) {
  StepSplit split;
  std::array<int, conditions> depth{};
  const auto current_part = [&]() -> double& {
    if (depth[in_collective] > 0) return depth[peer_is_late] > 0 ? split.waiting : split.communication;
    if (depth[in_loading] > 0) return split.loading;
    return depth[in_step] > 0 ? split.compute : split.between_steps;
  };
  const double seconds_a_step = 1e-9 / static_cast<double>(std::max<int64_t>(window.steps, 1));
  int64_t time = window.start;
  for (const Change& change : changes_in(timeline, window, costs)) {
    current_part() += static_cast<double>(change.time - time) * seconds_a_step;
    time = change.time;
    depth[change.condition] += change.depth;
  }
  return split;
}

// From the rank that waits least to the one that waits most.
std::vector<int> ranks_by_waiting(const std::vector<StepSplit>& ranks) {
  std::vector<int> order(ranks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int rank) { return ranks[rank].waiting; });
  return order;
}

std::string describe_stragglers(const TraceSummary& summary) {
  const std::vector<int>& slow = summary.stragglers;
  const auto add_waiting = [](double sum, const StepSplit& split) { return sum + split.waiting; };
  const double of_all = std::accumulate(summary.ranks.begin(), summary.ranks.end(), 0.0, add_waiting);
  double of_slow = 0;
  for (const int rank : slow) of_slow += summary.ranks[rank].waiting;
  const double lead = (of_all - of_slow) / static_cast<double>(summary.ranks.size() - slow.size()) -
                      of_slow / static_cast<double>(slow.size());
  return fmt::format("{} {}: the others wait {:.3f} ms for {}, {:.0f}% of their time", rendezvous::name_ranks(slow),
                     slow.size() == 1 ? "is a straggler" : "are stragglers", lead * 1e3,
                     slow.size() == 1 ? "it" : "them", 100 * lead / summary.ranks[slow[0]].total());
}

}  // namespace

std::vector<int> stragglers_among(const std::vector<StepSplit>& ranks) {
  const auto [least, most] = std::ranges::minmax(ranks, {}, &StepSplit::waiting);
  const double lead = most.waiting - least.waiting;
  if (lead <= least.total() / 10) return {};
  std::vector<int> stragglers;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (ranks[rank].waiting < least.waiting + lead / 4) stragglers.push_back(rank);
  }
  return stragglers;
}

TraceSummary summarise(const std::vector<Timeline>& timelines) {
  const CallCosts costs = costs_of_calls(timelines);
  const int64_t horizon = horizon_of(timelines);
  TraceSummary summary;
  for (const Timeline& timeline : timelines) {
    const StepWindow window = window_of(timeline, horizon);
    summary.steps = std::max(summary.steps, window.steps);
    summary.ranks.push_back(split_of(timeline, window, costs));
    summary.dropped_events += timeline.dropped;
  }
  summary.stragglers = stragglers_among(summary.ranks);
  return summary;
}

std::string to_string(const TraceSummary& summary) {
  std::string text = summary.steps == 0 ? "milliseconds in all, as no step is marked:"
                                        : fmt::format("milliseconds a step, over {}{} steps:",
                                                      summary.dropped_events > 0 ? "the last " : "", summary.steps);
  text += "\nrank  loading  compute  communication  waiting  between steps";
  const std::vector<int> order = ranks_by_waiting(summary.ranks);
  constexpr int shown_at_each_end = 8;
  std::vector<int> shown = order;
  if (std::ssize(shown) > 2 * shown_at_each_end)
    shown.erase(shown.begin() + shown_at_each_end, shown.end() - shown_at_each_end);
  std::ranges::sort(shown);
  for (const int rank : shown) {
    const StepSplit& split = summary.ranks[rank];
    text += fmt::format("\n{:4} {:8.3f} {:8.3f} {:14.3f} {:8.3f} {:14.3f}", rank, split.loading * 1e3,
                        split.compute * 1e3, split.communication * 1e3, split.waiting * 1e3, split.between_steps * 1e3);
  }
  if (shown.size() < order.size()) text += "\n(the ranks that wait least and most)";
  if (!summary.stragglers.empty()) return text + '\n' + describe_stragglers(summary);
  return order.size() > 1 ? text + "\nno rank holds the others up" : text;
}

}  // namespace paddle_dp
