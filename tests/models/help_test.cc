#include <map>
#include <regex>
#include <set>

#include <gmock/gmock.h>

#include "tests/models/training_run.h"

namespace paddle_dp::test {
namespace {

// The default that `--help` shows for each flag that takes a value, or "" if it shows none.
std::map<std::string, std::string> defaults_of(const std::string& program) {
  const Outcome help = run({built("bin/" + program), "--help"});
  EXPECT_EQ(help.status, 0) << help.output;
  std::istringstream lines(std::regex_replace(help.output, std::regex("\n {20,}"), "  "));
  const std::regex takes_value("^  (--[^ ,]+)[^ ]* [A-Z]+([: ]|$)");
  const std::regex shows_default(R"(\(default: (.+)\))");
  std::map<std::string, std::string> defaults;
  for (std::string line; std::getline(lines, line);) {
    std::smatch flag;
    std::smatch value;
    if (std::regex_search(line, flag, takes_value))
      defaults[flag[1]] = std::regex_search(line, value, shows_default) ? value.str(1) : "";
  }
  return defaults;
}

TEST(Help, EveryFlagShowsItsDefaultUnlessLeavingItOutMeansNothing) {
  const std::set<std::string> without_default{
      // Files that are read or written only if they are named.
      "--init", "--save", "--report", "--trace", "--tensorboard", "--checkpoint-dir", "--continue-from", "--key-file",
      "--predict", "--output", "--vectors", "--tokens", "--feed", "--json", "--delta", "--save-delta", "--pipe-command",
      "--folder", "--rows", "--lines", "--adapter", "--export",
      // Columns that train-ctr treats apart only if they are named.
      "--prefixes", "--multi", "--group", "--id-column", "--categorical", "--ignore", "--mask", "--cmatch-rank",
      "--multi-task", "--cmatch-rank-column",
      // The launcher's other ways to start a job.
      "--ips", "--hostfile", "--mpirun_args", "--submit", "--sbatch_args", "--requeue_before", "--setup"};
  for (const char* program :
       {"train-mnist", "train-resnet", "train-word2vec", "train-gpt", "train-lstm", "train-ctr", "train-bert",
        "paddle-dp-tokenize", "paddle-launch", "paddle-dp-check", "paddle-dp-bench"}) {
    const auto defaults = defaults_of(program);
    EXPECT_FALSE(defaults.empty()) << program;
    for (const auto& [flag, value] : defaults)
      EXPECT_EQ(value.empty(), without_default.contains(flag)) << program << " " << flag << ": '" << value << "'";
  }
}

TEST(Help, GivingTheDefaultsThatItShowsChangesNothing) {
  const ScratchDir folder;
  std::string text;
  for (int i = 0; i < 1000; ++i) text += std::to_string(i * i) + " ";
  folder.write("text", text);
  for (const std::string program : {"train-lstm", "train-gpt"}) {
    std::vector<std::string> command{program, "--data", "text", "--steps", "2", "--threads", "1"};
    const nlohmann::json implied = train_on(1, command, folder);
    const auto defaults = defaults_of(program);
    for (const char* flag : {"--batch", "--optimizer", "--lr", "--clip-norm", "--schedule", "--warmup", "--seed"})
      command.insert(command.end(), {flag, defaults.at(flag)});
    EXPECT_EQ(train_on(1, command, folder)["weights_digest"], implied["weights_digest"]) << program;
  }
}

}  // namespace
}  // namespace paddle_dp::test
