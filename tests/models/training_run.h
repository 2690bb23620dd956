#pragma once

#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {

/// Runs a train-* program, whose name comes first in `command`, on the CPU under the launcher. Returns its report.
inline nlohmann::json train_on(int ranks, std::vector<std::string> command) {
  const ScratchDir dir;
  command[0] = built("bin/" + command[0]);
  command.insert(command.begin(), {built("bin/paddle-launch"), "--nproc_per_node", std::to_string(ranks)});
  command.insert(command.end(), {"--device", "cpu", "--report", "report.json"});
  const Outcome outcome = run(command, {.directory = dir.path(), .limit = Seconds(400)});
  if (outcome.status != 0) throw std::runtime_error(outcome.output);
  return nlohmann::json::parse(read_file(dir / "report.json"));
}

}  // namespace paddle_dp::test
