#pragma once

#include <list>
#include <string>

#include "tests/launcher/launch.h"

namespace paddle_dp::test {

/// The hosts h1 (10.77.0.1) and h2 (10.77.0.2): network namespaces joined by a link and by nothing else, which share a
/// folder. As on Debian, each resolves its own name to 127.0.1.1. Tests are skipped for a user who cannot make them.
class TwoHosts : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// Starts `command` on host 1 or 2, in the folder, which is also its home.
  Process& start_on(int host, const Words& command, Environment environment = {});
  Outcome run_on(int host, const Words& command, const Environment& environment = {});

  /// Starts that host's launcher of a job on both.
  Process& launch_on(int host, const std::string& flags, const Words& program);

  /// From now on packets vanish, and neither side is told.
  void cut_link();

  const ScratchDir& folder() const { return folder_; }

 private:
  ScratchDir folder_;
  std::list<Process> processes_;
};

}  // namespace paddle_dp::test
