#include "tests/observe/observed.h"

namespace paddle_dp::test {
namespace {

using testing::ContainsRegex;

// What stays on the screen after `output`, of a terminal that knows carriage returns and erasure.
std::string screen_after(const std::string& output) {
  std::string screen;
  std::string line;
  for (size_t at = 0, column = 0; at < output.size(); ++at) {
    if (output.compare(at, 3, "\033[K") == 0) {
      line.resize(column);
      at += 2;
    } else if (output[at] == '\r' || output[at] == '\n') {
      if (output[at] == '\n') screen += std::exchange(line, {}) + '\n';
      column = 0;
    } else {
      line.replace(column++, 1, 1, output[at]);
    }
  }
  return screen + line;
}

class ProgressLine : public testing::Test {
 protected:
  std::string in_a_file(const Words& command, const Environment& environment = {}) const {
    const Outcome outcome = run(command, {environment, folder_.path()});
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return outcome.output;
  }
  std::string on_a_terminal(const Words& command, int columns = 120, const std::string& kind = "xterm") const {
    const std::string line = "stty cols " + std::to_string(columns) + "; " + launcher::shell_line(command);
    return in_a_file({"script", "-qec", line, "/dev/null"}, {{"TERM", kind}});
  }
  std::string first_log() const { return read_file(folder_ / "log/workerlog.0"); }

 private:
  ScratchDir folder_;
};

const std::string any_figures = ": loss [0-9.]+, [0-9.]+ samples/s, loss scale 1024";

void expect_calm_plain_lines(const std::string& log) {
  EXPECT_EQ(log.find_first_of("\r\033"), std::string::npos) << log;
  EXPECT_THAT(log, ContainsRegex("^epoch 1/4, step 1" + any_figures + "\n"));
  EXPECT_THAT(log, ContainsRegex("epoch 4/4, step 16" + any_figures + "\n$"));
  EXPECT_LE(occurrences(log, "samples/s"), 3) << log;
}

TEST_F(ProgressLine, IsPlainAndCalmInAFile) {
  expect_calm_plain_lines(in_a_file(observed_rank("fit 4")));
  EXPECT_THAT(in_a_file(under_mpirun(1, observed_rank("fit 1"))), Not(HasSubstr("\033")));
  EXPECT_THAT(on_a_terminal(observed_rank("fit 1"), 120, "dumb"), Not(HasSubstr("\033")));
  EXPECT_THAT(in_a_file(observed_rank("fit 1"), {{"PADDLE_DP_PROGRESS", "live"}}), HasSubstr("\r"));
}

TEST_F(ProgressLine, IsRedrawnOnATerminalAndGivesWayToOtherLines) {
  const std::string output = on_a_terminal(observed_rank("fit 4"));
  EXPECT_GE(occurrences(output, "epoch ./4, step [0-9]+" + any_figures + ", 0:[0-9]{2} left\033\\[K\r"), 2) << output;
  EXPECT_THAT(screen_after(output),
              testing::MatchesRegex("done 1\ndone 2\ndone 3\ndone 4\nepoch 4/4, step 16" + any_figures + "\n"));
}

TEST_F(ProgressLine, IsLiveThroughTheLauncherAndPlainInItsLog) {
  const std::string output = on_a_terminal(launch_command("--nproc 2", observed_rank("fit 4")));
  EXPECT_GE(occurrences(output, " left\033\\[K\r"), 2) << output;
  const std::string screen = screen_after(output);
  EXPECT_EQ(occurrences(screen, "\\[rank .\\] done .\n"), 8) << screen;
  EXPECT_EQ(occurrences(screen, "samples/s"), 1) << screen;
  expect_calm_plain_lines(first_log());
}

TEST_F(ProgressLine, FitsANarrowTerminalBesideTheRanksTag) {
  const std::string output = on_a_terminal(launch_command("", observed_rank("fit 1")), 40);
  EXPECT_THAT(output, ContainsRegex("^.rank 0. epoch 1/1: loss [^\r]{14}\033.K\r"));
}

}  // namespace
}  // namespace paddle_dp::test
