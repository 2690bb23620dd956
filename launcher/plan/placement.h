#pragma once

#include <string>
#include <vector>

#include "launcher/control.pb.h"
#include "launcher/plan/plan.h"

namespace paddle_dp::launcher {

/// Numbers the ranks of `members`, in their order. The rendezvous' fields are left to the caller.
std::vector<wire::Placement> place(const std::vector<wire::Member>& members);

/// The port for the store of Paddle's or PyTorch's rank 0, or 0 for a free one. Among several launchers, the port that
/// the user names is taken by their coordinator.
int fixed_store_port(const Plan& plan);

/// What is known only once the launchers have met.
struct Attempt {
  wire::Placement placement;
  /// The ports of this launcher's ranks.
  std::vector<int> ports;
  /// The network interface of the engines; empty to leave that to them.
  std::string interface;
  /// Paddle's random name for this launcher.
  std::string pod_name;
  int restarts = 0;
  /// The path of the launcher's `RestartMemory`, if the ranks are to use it.
  std::string restart_memory;
};

/// The variables that the plan's rank `index` gets besides the inherited ones.
Environment rank_variables(const Plan& plan, const Attempt& attempt, int index);

/// The same as shell assignments, one a line, each after `indent`, without the token's value.
std::string printable(const Environment& variables, std::string_view indent);

/// For each rank its cards, cores, variables and command.
std::string describe(const Plan& plan, const Attempt& attempt);

/// `describe` without having met the other launchers, which are taken to start as many ranks as this one.
std::string preview(const Plan& plan, bool all_launchers = false);

}  // namespace paddle_dp::launcher
