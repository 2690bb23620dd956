#pragma once

#include <string>
#include <vector>

#include "launcher/plan/card_choice.h"
#include "launcher/plan/cluster.h"
#include "launcher/plan/core_shares.h"

namespace paddle_dp::launcher {

struct LocalRank {
  /// One card, or none; a lone rank has all that were chosen.
  std::vector<ChosenCard> cards;
  CoreShare share;
};

/// What this launcher will start.
struct Plan {
  Options options;
  Cluster cluster;
  /// What the ranks inherit.
  Environment environment;
  Words command;
  DeviceKind card_kind = DeviceKind::cpu;
  std::vector<LocalRank> ranks;
  /// What the user should know about the choices made.
  Words notes;
};

/// Depends on its arguments alone. Throws `InvalidArgument`.
Plan make_plan(Options options, Environment environment, Cluster cluster, const Hardware& hardware);

/// Whether the program is a file that an interpreter runs.
bool is_python_script(const Options& options);

/// The program as it is executed: a Python script or module comes after its interpreter.
Words command_of(const Options& options, const Environment& environment);

/// `--nproc_per_node`, if it is a number.
std::optional<int> requested_ranks(const Options& options);

}  // namespace paddle_dp::launcher
