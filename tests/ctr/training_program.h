#pragma once

#include <sstream>

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {

/// Runs a train-* program under paddle-launch, in a folder of its own. Flags are separated by spaces.
class TrainingProgram : public testing::Test {
 protected:
  explicit TrainingProgram(std::string program) : program_(std::move(program)) {}

  Outcome launch(int ranks, const std::string& flags) {
    std::vector<std::string> command{built("bin/paddle-launch"), "--nproc_per_node", std::to_string(ranks),
                                     built("bin/" + program_)};
    std::istringstream words("--device cpu --threads 1 --report report.json " + flags);
    for (std::string word; words >> word;) command.push_back(word);
    return run(command, {.directory = folder.path()});
  }

  /// The report of a run that must succeed.
  nlohmann::json train(int ranks, const std::string& flags) {
    const Outcome outcome = launch(ranks, flags);
    EXPECT_EQ(outcome.status, 0) << outcome.output;
    return nlohmann::json::parse(read_file(folder / "report.json"));
  }

  ScratchDir folder;

 private:
  std::string program_;
};

}  // namespace paddle_dp::test
