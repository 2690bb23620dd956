#include <csignal>

#include <fmt/core.h>

#include "tests/jobs/two_hosts.h"
#include "tests/observe/observed.h"

namespace paddle_dp::test {
namespace {

using testing::ContainsRegex;

// The first answer of `ask` that has `text`, or the last one.
Outcome status_with(const std::string& text, const std::function<Outcome()>& ask) {
  Outcome outcome;
  eventually([&] { return (outcome = ask()).output.find(text) != std::string::npos; });
  return outcome;
}

// Its job has an id of its own, so that no other is asked.
class Status : public testing::Test {
 protected:
  Process& start(const std::string& flags, const Words& program) {
    return job_.emplace(launch_command(id_ + flags, program), RunOptions{.directory = folder_.path()});
  }
  Outcome ask() const { return run(launch_command(id_ + "--status", {})); }
  Outcome once_it_says(const std::string& text) const {
    return status_with(text, [&] { return ask(); });
  }

 private:
  ScratchDir folder_;
  std::string id_ = fmt::format("--job_id '{}' ", folder_.path().string());
  std::optional<Process> job_;
};

TEST_F(Status, ExplainsAHangAlsoWhenAWaitingRankIsStopped) {
  // The wrapper stands between the launcher and the process that joins.
  Process& job = start("--nproc 3", shell("\"$0\" \"$@\"; exit") + observed_rank("hang"));
  EXPECT_THAT(once_it_says("rank 2 holds up ranks 0-1"),
              Ended(0, AllOf(ContainsRegex("\n   0 .* 7  in all_reduce #2 of 20 bytes, waiting for rank 2 \\([0-9]+ s"),
                             ContainsRegex("\n   2 .* 7  outside collectives, after all_reduce #1 of 12 bytes"),
                             HasSubstr("\nrank 2 holds up ranks 0-1\n"))));
  job.wait_for_output("of rank 1");
  std::smatch pid;
  const std::string output = job.output();
  ASSERT_TRUE(std::regex_search(output, pid, std::regex("pid ([0-9]+) of rank 1")));
  kill(std::stoi(pid[1]), SIGSTOP);
  EXPECT_THAT(once_it_says("stopped"),
              Ended(0, ContainsRegex(pid.str(1) + " +7  stopped by a signal or debugger, in all_reduce #2")));
}

TEST_F(Status, ShowsRanksThatWaitForEachOther) {
  start("--nproc 2", observed_rank("cross"));
  EXPECT_THAT(once_it_says("each other"), Ended(0, AllOf(HasSubstr("in barrier #3, waiting for rank 1"),
                                                         HasSubstr("in barrier #1, waiting for rank 0"),
                                                         HasSubstr("ranks 0-1 wait for each other"))));
}

TEST_F(Status, ShowsWhoHasNotJoined) {
  start("--nproc 2", shell("[ $RANK = 1 ] && exec sleep 600; exec \"$0\" hang") + observed_rank(""));
  EXPECT_THAT(once_it_says("joining"),
              Ended(0, AllOf(ContainsRegex("   0 .*joining the job"),
                             ContainsRegex("   1 .* [0-9]+ +-  (sleeping|running), with no paddle-dp communicator"))));
}

TEST_F(Status, ShowsRanksThatHaveEnded) {
  start("--nproc 2", shell("[ $RANK = 1 ] || exec sleep 600"));
  EXPECT_THAT(once_it_says("exited"), Ended(0, ContainsRegex("   1 .*exited with status 0")));
}

TEST_F(Status, SaysSoIfThereIsNoJob) {
  EXPECT_THAT(ask(), Ended(1, HasSubstr("no job of yours with the id")));
  EXPECT_THAT(run(launch_command("--status", {"true"})), Ended(2, HasSubstr("--status takes no program")));
}

TEST_F(Status, TheLibraryTellsTheLauncherWhichRankOnlyFollowed) {
  EXPECT_THAT(start("--nproc 2", observed_rank("fail")).wait(), Ended(5, HasSubstr("paddle-launch: rank 1 ")));
}

class StatusOnTwoHosts : public TwoHosts {
 protected:
  Outcome once_it_says(int host, const std::string& text) {
    return status_with(text, [&] { return run_on(host, launch_command("--status", {})); });
  }
};

TEST_F(StatusOnTwoHosts, EitherHostShowsAllRanks) {
  launch_on(1, "--nproc 2 --host_timeout 60", observed_rank("hang"));
  EXPECT_THAT(once_it_says(1, "did not come"), Ended(0, HasSubstr("host h2 did not come")));
  launch_on(2, "--nproc 2 --host_timeout 60", observed_rank("hang"));
  for (const int host : {1, 2}) {
    EXPECT_THAT(once_it_says(host, "rank 3 holds up ranks 0-2"),
                Ended(0, AllOf(ContainsRegex("   1  h1 .*in all_reduce #2"), ContainsRegex("   3  h2 .*outside"),
                               HasSubstr("rank 3 holds up ranks 0-2"))));
  }
  cut_link();
  EXPECT_THAT(once_it_says(2, "does not answer"), Ended(0, HasSubstr("its master, h1:")));
  EXPECT_THAT(once_it_says(1, "no news"), Ended(0, ContainsRegex("   2  h2 .*no news from its launcher")));
}

TEST_F(StatusOnTwoHosts, AJobFromAHostfileIsShownOnce) {
  folder().write("hosts", "h1:1\nh2:2\n");
  start_on(1, launch_command("--hostfile hosts", observed_rank("hang")));
  for (const int host : {1, 2}) {
    const Outcome outcome = once_it_says(host, "rank 2 holds up ranks 0-1");
    EXPECT_EQ(occurrences(outcome.output, "rank 2 holds up ranks 0-1"), 1) << outcome.output;
  }
}

}  // namespace
}  // namespace paddle_dp::test
