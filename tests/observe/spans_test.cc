#include "runtime/base/spans.h"

#include <gmock/gmock.h>
#include <paddle_dp/error.h>

namespace paddle_dp::test {
namespace {

std::vector<std::string> names_in(const RecordedSpans& recorded) {
  std::vector<std::string> names;
  for (const Span& span : recorded.spans) names.emplace_back(span.name.data());
  return names;
}

TEST(Spans, AreKeptOnlyIfTheyLieWithinTheRecording) {
  RecordEvent before("before");
  Recording first(10);
  EXPECT_THROW(Recording(10), InvalidArgument);
  before.end();
  {
    const RecordEvent outer("outer", EventType::step);
    RecordEvent inner(std::string(500, 'x'));
    inner.end();
    inner.end();
  }
  RecordEvent late("late");
  const RecordedSpans recorded = first.stop();
  ASSERT_THAT(names_in(recorded), testing::ElementsAre(std::string(118, 'x'), "outer"));
  EXPECT_LE(recorded.spans[1].start, recorded.spans[0].start);
  EXPECT_GE(recorded.spans[1].end, recorded.spans[0].end);

  Recording second(10);
  late.end();
  EXPECT_TRUE(second.stop().spans.empty());
}

TEST(Spans, TheLatestAreKept) {
  Recording recording(2);
  for (int i = 0; i < 5; ++i) RecordEvent(std::to_string(i)).end();
  const RecordedSpans recorded = recording.stop();
  EXPECT_THAT(names_in(recorded), testing::ElementsAre("3", "4"));
  EXPECT_EQ(recorded.dropped, 3);
}

}  // namespace
}  // namespace paddle_dp::test
