#include <unistd.h>

#include <array>
#include <cmath>
#include <numeric>

#include "collectives/core/group.h"
#include "collectives/rendezvous/network.h"
#include "collectives/trace/timeline.h"
#include "runtime/base/check.h"
#include "runtime/base/file.h"

namespace paddle_dp {

struct ClockReading {
  int64_t own = 0;
  int64_t ahead = 0;  // Of rank 0's clock at that time.
};

namespace {

// Collective. No rank leaves a barrier before all have entered it, so each one bounds the distance of two ranks' clocks
// from both sides. Clocks that may be the same are taken to be.
ClockReading compare_clocks(const Communicator& world) {
  constexpr size_t rounds = 32;
  std::array<int64_t, rounds + 1> own{span_clock()};
  for (size_t round = 0; round < rounds; ++round) {
    barrier(world);
    own[round + 1] = span_clock();
  }
  std::array<int64_t, rounds + 1> first = own;
  broadcast(world, Tensor::wrap<int64_t>(first));
  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
  for (size_t round = 0; round < rounds; ++round) {
    least = std::max(least, own[round] - first[round + 1]);
    most = std::min(most, own[round + 1] - first[round]);
  }
  return {own.back(), least <= 0 && most >= 0 ? 0 : std::midpoint(least, most)};
}

// Hosts' clocks drift, by some microseconds a second.
int64_t on_first_ranks_clock(int64_t time, ClockReading start, ClockReading end) {
  const double share = static_cast<double>(time - start.own) / static_cast<double>(end.own - start.own);
  return time - start.ahead - std::llround(share * static_cast<double>(end.ahead - start.ahead));
}

struct TimelineHeader {
  int64_t spans = 0;
  int64_t dropped = 0;
  int32_t thread = 0;
  std::array<char, 68> host{};
};

template <class Plain>
Tensor as_rows_of_bytes(std::vector<Plain>& values) {
  return Tensor::wrap(values.data(), {std::ssize(values), int64_t{sizeof(Plain)}}, uint8);
}

// Collective: all ranks' spans on rank 0, and none elsewhere.
std::vector<Span> gather_spans(const Communicator& world, std::vector<Span> own,
                               const std::vector<TimelineHeader>& headers) {
  Lengths sent(world.size());
  Lengths received(world.size());
  sent[0] = std::ssize(own);
  for (int rank = 0; rank < world.size() && world.rank() == 0; ++rank) received[rank] = headers[rank].spans;
  std::vector<Span> all(std::reduce(received.begin(), received.end()));
  all_to_all(world, as_rows_of_bytes(own), as_rows_of_bytes(all), sent, received);
  return all;
}

std::vector<Timeline> timelines_of(std::vector<Span>& all, const std::vector<TimelineHeader>& headers, int64_t zero) {
  for (const Span& span : all) zero = std::min(zero, span.start);
  for (Span& span : all) {
    span.start -= zero;
    span.end -= zero;
  }
  std::vector<Timeline> timelines;
  std::span<const Span> rest = all;
  for (const TimelineHeader& header : headers) {
    timelines.push_back({rest.first(header.spans), header.dropped, header.thread, header.host.data()});
    rest = rest.subspan(header.spans);
  }
  return timelines;
}

// Collective: rank 0's.
TraceSummary share_summary(const Communicator& world, TraceSummary summary) {
  std::array<int64_t, 2> counts{summary.steps, summary.dropped_events};
  broadcast(world, Tensor::wrap<int64_t>(counts));
  summary.ranks.resize(world.size());
  broadcast(world, as_rows_of_bytes(summary.ranks));
  return {counts[0], summary.ranks, stragglers_among(summary.ranks), counts[1]};
}

}  // namespace

struct Tracer::State {
  State(Communicator world, std::filesystem::path file, int64_t capacity)
      : world(std::move(world)), file(std::move(file)), start(compare_clocks(this->world)), recording(capacity) {}

  Communicator world;
  std::filesystem::path file;
  int32_t thread = gettid();
  ClockReading start;
  Recording recording;
};

Tracer::Tracer(const Communicator& world, const std::filesystem::path& file, const TracerOptions& options) {
  const int64_t most_events = options.most_events.value_or(std::max<int64_t>(250'000, 5'000 * world.size()));
  constexpr int64_t limit = 100'000'000;
  require(most_events >= world.size() && most_events <= limit,
          "Tracer: most_events is {}, but must be from {}, one for each rank, to {}", most_events, world.size(), limit);
  require(!file.empty(), "Tracer: the file needs a name");
  if (world.rank() == 0) check_writable(file);
  state_ = std::make_unique<State>(world, file, most_events / world.size());
}

Tracer::Tracer(Tracer&&) noexcept = default;
Tracer& Tracer::operator=(Tracer&&) noexcept = default;
Tracer::~Tracer() = default;

TraceSummary Tracer::finish() {
  require(state_ != nullptr, "Tracer::finish: this trace has been finished already");
  const std::unique_ptr<State> state = std::move(state_);
  const Communicator& world = state->world;
  RecordedSpans recorded = state->recording.stop();
  const ClockReading end = compare_clocks(world);
  for (Span& span : recorded.spans) {
    span.start = on_first_ranks_clock(span.start, state->start, end);
    span.end = on_first_ranks_clock(span.end, state->start, end);
  }

  TimelineHeader own{std::ssize(recorded.spans), recorded.dropped, state->thread};
  rendezvous::this_host_name().copy(own.host.data(), own.host.size() - 1);
  const std::vector<TimelineHeader> headers = all_gather_values(world, {.kind = CallKind::all_gather}, own);
  std::vector<Span> all = gather_spans(world, std::move(recorded.spans), headers);
  if (world.rank() != 0) return share_summary(world, {});
  const std::vector<Timeline> timelines = timelines_of(all, headers, state->start.own);
  TraceSummary summary = share_summary(world, summarise(timelines));
  write_chrome_trace(state->file, timelines);
  return summary;
}

}  // namespace paddle_dp
