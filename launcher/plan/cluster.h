#pragma once

#include <functional>
#include <optional>
#include <string>

#include "collectives/rendezvous/network.h"
#include "launcher/plan/options.h"

namespace paddle_dp::launcher {

using rendezvous::Endpoint;

/// Who starts the ranks.
enum class Route { this_launcher, mpirun, mpirun_for_each_host, srun, sbatch };

Route choose_route(const Options& options, const Environment& environment);

/// `--nnodes`, if it was given. Throws `InvalidArgument` for a range.
std::optional<int> requested_nodes(const Options& options);

/// This launcher's place among the launchers of its job.
struct Cluster {
  int launchers = 1;
  /// Nothing if the coordinator assigns it.
  std::optional<int> index;
  /// The launchers' hosts by index, where they are known.
  Words hosts;
  /// Where the launchers meet. Unused by one that is alone.
  Endpoint master{rendezvous::loopback_address, 0};
  /// Whether this launcher listens there, or does so unless another on its host already does.
  enum class Coordinates { yes, if_first, no } coordinates = Coordinates::yes;
  /// The port of the first local rank's endpoint, or 0 for free ports.
  int start_port = 0;

  /// Whether mpirun, srun or the like started this launcher, and if so, its place among those of its host.
  bool is_task = false;
  int local_task = 0;
  int local_tasks = 1;
  /// Whether they already gave it cores of its own.
  bool is_bound = false;
  /// MPICH and Open MPI 5 do not say so, and `Hardware::is_bound_by_parent` tells.
  bool is_under_mpi = false;

  /// In an elastic job `launchers` is the most, and `master` is the first of these.
  int fewest = 0;
  std::vector<Endpoint> masters{};
  bool is_elastic() const { return fewest > 0; }

  /// What the launchers must agree on, in words.
  std::string terms() const;
};

/// Where the coordinator listens: on loopback alone, unless other hosts must reach it.
std::string listening_address(const Cluster& cluster);

/// Of a launcher with `--nnodes MIN:MAX`.
Cluster elastic_cluster(const Options& options);

using HostTest = std::function<bool(const std::string&)>;

Cluster find_cluster(const Options& options, const Environment& environment, const HostTest& is_this_host);

}  // namespace paddle_dp::launcher
