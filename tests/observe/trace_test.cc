#include <map>

#include <nlohmann/json.hpp>

#include "tests/jobs/two_hosts.h"
#include "tests/observe/observed.h"

namespace paddle_dp::test {
namespace {

std::vector<nlohmann::json> spans_in(const std::string& file) {
  std::vector<nlohmann::json> spans = nlohmann::json::parse(read_file(file)).at("traceEvents");
  std::erase_if(spans, [](const nlohmann::json& event) { return event.at("ph") != "X"; });
  return spans;
}

// On a common clock, no rank leaves a collective before the last has entered it.
void expect_a_common_clock(const std::vector<nlohmann::json>& spans, int ranks) {
  constexpr double slack = 25'000;  // Half of the slow rank's delay, in microseconds.
  std::map<std::pair<int, int>, std::vector<nlohmann::json>> calls;
  for (const nlohmann::json& span : spans) {
    if (span.contains("args")) calls[{span["args"]["group"], span["args"]["call"]}].push_back(span);
  }
  EXPECT_GE(calls.size(), 24);
  for (const auto& [call, parts] : calls) {
    ASSERT_EQ(parts.size(), ranks);
    for (const nlohmann::json& one : parts) {
      for (const nlohmann::json& other : parts)
        EXPECT_LT(one["ts"].get<double>(), other["ts"].get<double>() + other["dur"].get<double>() + slack);
    }
  }
}

TEST(Trace, ShowsASlowRankAndTheSummaryNamesIt) {
  const ScratchDir folder;
  EXPECT_THAT(run(launch_command("--nproc 3", observed_rank("trace 1000")), {.directory = folder.path()}),
              Ended(0, AllOf(HasSubstr("over 12 steps"), HasSubstr("[rank 2] rank 1 is a straggler"))));
  const std::vector<nlohmann::json> spans = spans_in(folder / "trace.json");
  expect_a_common_clock(spans, 3);
  EXPECT_EQ(std::ranges::count_if(spans,
                                  [](const nlohmann::json& span) {
                                    return span["name"] == awkward_name_as_text && span["pid"] == 1 &&
                                           span["dur"] >= 50'000;
                                  }),
            12);
}

TEST(Trace, KeepsTheLatestEventsThatFit) {
  const ScratchDir folder;
  EXPECT_THAT(run(launch_command("--nproc 2", observed_rank("trace 60")), {.directory = folder.path()}),
              Ended(0, AllOf(HasSubstr("over the last "), HasSubstr("rank 1 is a straggler"))));
  EXPECT_EQ(spans_in(folder / "trace.json").size(), 60);
}

TEST(Trace, AFileThatCannotBeWrittenFailsAtTheStart) {
  const ScratchDir folder;
  std::filesystem::create_directory(folder / "trace.json");
  EXPECT_THAT(run(observed_rank("trace 1000"), {.directory = folder.path()}),
              Ended(1, HasSubstr("trace.json: cannot be written")));
}

using TraceOnTwoHosts = TwoHosts;

TEST_F(TraceOnTwoHosts, ClocksThatDifferAreMadeOne) {
  const Words an_hour_ahead{"unshare", "--time", "--fork", "--monotonic", "3600"};
  if (run(an_hour_ahead + Words{"true"}).status != 0) GTEST_SKIP() << "this user cannot make time namespaces";
  Process& second = launch_on(2, "", an_hour_ahead + observed_rank("trace 1000"));
  EXPECT_THAT(launch_on(1, "", observed_rank("trace 1000")).wait(), Ended(0, ""));
  EXPECT_THAT(second.wait(), Ended(0, HasSubstr("rank 1 is a straggler")));
  expect_a_common_clock(spans_in(folder() / "trace.json"), 2);
  EXPECT_THAT(read_file(folder() / "trace.json"), HasSubstr("rank 1 on h2"));
}

}  // namespace
}  // namespace paddle_dp::test
