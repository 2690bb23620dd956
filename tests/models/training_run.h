#pragma once

#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {

/// Runs a train-* program, whose name comes first in `command`, on the CPU under the launcher, in `folder`.
inline Outcome launch_training(int ranks, std::vector<std::string> command, const ScratchDir& folder) {
  command[0] = built("bin/" + command[0]);
  command.insert(command.end(), {"--device", "cpu", "--report", "report.json"});
  return run(under_launcher(ranks, command), {.directory = folder.path(), .limit = Seconds(400)});
}

/// The report of such a run, which must succeed.
inline nlohmann::json train_on(int ranks, const std::vector<std::string>& command, const ScratchDir& folder = {}) {
  const Outcome outcome = launch_training(ranks, command, folder);
  if (outcome.status != 0) throw std::runtime_error(outcome.output);
  return nlohmann::json::parse(read_file(folder / "report.json"));
}

/// For several runs of one program in one folder. Flags are separated by spaces.
class TrainingProgram : public testing::Test {
 protected:
  explicit TrainingProgram(std::string program) : program_(std::move(program)) {}

  Outcome launch(int ranks, const std::string& flags) { return launch_training(ranks, command(flags), folder); }
  nlohmann::json train(int ranks, const std::string& flags) { return train_on(ranks, command(flags), folder); }

  ScratchDir folder;

 private:
  std::vector<std::string> command(const std::string& flags) const {
    std::istringstream words(program_ + " --threads 1 " + flags);
    return {std::istream_iterator<std::string>(words), {}};
  }

  std::string program_;
};

}  // namespace paddle_dp::test
