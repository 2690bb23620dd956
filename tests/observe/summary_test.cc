#include <gmock/gmock.h>

#include "collectives/trace/timeline.h"

namespace paddle_dp::test {
namespace {

using testing::DoubleNear;
using testing::FieldsAre;
using testing::HasSubstr;

constexpr int32_t main_thread = 1, other_thread = 2;

// Times are in milliseconds.
Span span_of(EventType type, int64_t start, int64_t end, int32_t thread = main_thread) {
  return {.start = start * 1'000'000, .end = end * 1'000'000, .thread = thread, .type = type};
}

Span call_span(uint32_t sequence, int64_t start, int64_t end, int32_t thread = main_thread) {
  Span span = span_of(EventType::communication, start, end, thread);
  span.group = 9;
  span.sequence = sequence;
  return span;
}

auto is_split(double loading, double compute, double communication, double waiting, double between_steps) {
  const auto ms = [](double value) { return DoubleNear(value / 1e3, 1e-12); };
  return FieldsAre(ms(loading), ms(compute), ms(communication), ms(waiting), ms(between_steps));
}

TEST(Summary, TheTimeUntilTheLastRankComesIsWaiting) {
  using enum EventType;
  const std::vector fast{call_span(1, 10, 42), span_of(step, 0, 50), span_of(loading, 52, 56), call_span(2, 70, 92),
                         span_of(step, 60, 100)};
  const std::vector slow{call_span(1, 40, 42), span_of(step, 0, 50), call_span(2, 90, 92), span_of(step, 50, 100)};
  const TraceSummary summary = summarise({{fast}, {slow}});
  EXPECT_EQ(summary.steps, 2);
  EXPECT_THAT(summary.ranks[0], is_split(2, 18, 2, 25, 3));
  EXPECT_THAT(summary.ranks[1], is_split(0, 48, 2, 0, 0));
  EXPECT_THAT(to_string(summary), HasSubstr("rank 1 is a straggler: the others wait 25.000 ms for it, 50% of"));
}

TEST(Summary, WhatOtherThreadsDoMeanwhileIsFree) {
  using enum EventType;
  const std::vector early{span_of(loading, 0, 90, other_thread), call_span(1, 10, 90, other_thread),
                          span_of(communication, 65, 90), span_of(step, 0, 100)};
  const std::vector late{call_span(1, 70, 90, other_thread), span_of(communication, 75, 90), span_of(step, 0, 100)};
  const TraceSummary summary = summarise({{early}, {late}});
  EXPECT_THAT(summary.ranks[0], is_split(0, 75, 20, 5, 0));
  EXPECT_THAT(summary.ranks[1], is_split(0, 85, 15, 0, 0));
  EXPECT_THAT(summary.stragglers, testing::IsEmpty());
}

TEST(Summary, OnlyStepsThatAllRanksStillHaveCount) {
  using enum EventType;
  const std::vector whole{call_span(1, 0, 50), span_of(step, 0, 50), call_span(2, 90, 100), span_of(step, 50, 100)};
  const std::vector cut{span_of(step, 0, 50), call_span(2, 90, 100), span_of(step, 50, 100)};
  const TraceSummary summary = summarise({{whole}, {cut, 1}});
  EXPECT_THAT(summary.ranks, testing::Each(is_split(0, 40, 10, 0, 0)));
  EXPECT_THAT(to_string(summary), HasSubstr("over the last 1 steps"));
}

TEST(Summary, WithoutStepsTheWholeTraceCounts) {
  const std::vector calls{call_span(1, 30, 40)};
  EXPECT_THAT(summarise({{calls, 0, main_thread}}).ranks[0], is_split(0, 30, 10, 0, 0));
  EXPECT_THAT(summarise({{}}).ranks[0], is_split(0, 0, 0, 0, 0));
}

TEST(Summary, AllEquallySlowRanksAreNamedEvenIfTheyAreMost) {
  const std::vector<StepSplit> ranks{{.compute = 0.002, .waiting = 0.038},
                                     {.compute = 0.039, .waiting = 0.001},
                                     {.compute = 0.04},
                                     {.compute = 0.038, .waiting = 0.002}};
  EXPECT_THAT(to_string({1, ranks, stragglers_among(ranks)}),
              HasSubstr("ranks 1-3 are stragglers: the others wait 37.000 ms for them"));
}

TEST(Summary, OfManyRanksTheExtremesAreShown) {
  std::vector<StepSplit> ranks(100, {.compute = 1, .waiting = 1});
  ranks[57] = {.compute = 2};
  const std::string text = to_string({1, ranks, stragglers_among(ranks)});
  EXPECT_THAT(text, testing::AllOf(HasSubstr("\n  57 "), HasSubstr("rank 57 is a straggler")));
  EXPECT_EQ(std::ranges::count(text, '\n'), 19);
}

}  // namespace
}  // namespace paddle_dp::test
