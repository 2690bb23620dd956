#pragma once

#include <string>
#include <vector>

#include "tests/support/process.h"
#include "tests/support/scratch_dir.h"

namespace paddle_dp::test {

inline std::vector<std::string> rank_program(const std::string& part) {
  return {built("tests/bin/collective_rank"), part};
}

/// Open MPI keeps memory until the process ends.
inline const Environment mpi_leaks_allowed{{"ASAN_OPTIONS", "detect_leaks=0"}};

}  // namespace paddle_dp::test
