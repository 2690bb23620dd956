#pragma once

#include <optional>
#include <string>

#include "runtime/base/environment.h"

namespace paddle_dp::rendezvous {

inline constexpr int max_ranks = 1 << 20;

/// What started the ranks. MPI can be initialised under `mpirun` and `srun_pmix`, and nowhere else.
enum class Starter { launcher, mpirun, srun_pmix, srun, mpiexec, by_hand };

/// How the ranks find the server.
enum class Discovery {
  /// It already runs at `address`: a launcher or a test hosts it.
  hosted,
  /// Rank 0 starts it at `address`.
  fixed_address,
  /// All ranks share this host. Rank 0 starts it on loopback, and tells them through a socket named after `job_name`.
  this_host,
  /// Rank 0 starts it on a free port, and tells the others through the `Relay` that `Job::join` is given.
  mpi,
  /// The same, through the key-value store of MPICH's mpiexec.
  pmi,
};

/// Who a rank is before it has met the others.
struct Identity {
  int rank = 0;
  int size = 1;
  /// `host:port`, for `hosted` and `fixed_address`.
  std::string address;
  /// What the server there asks for. For `fixed_address` it is the user's secret, by default that of the home folder.
  std::string token;
  /// Ranks with equal ids share a host. By default the boot id and the network namespace.
  std::string host_id;
  /// For messages. By default the system's host name.
  std::string host_name;
  Starter starter = Starter::launcher;
  Discovery discovery = Discovery::hosted;
  /// Tells this job from others of the same user.
  std::string job_name;
  /// For `pmi`: the connection to mpiexec, and whether it has said that all ranks share this host.
  int pmi_socket = -1;
  bool is_on_one_host = false;
};

/// The identity that paddle-launch, mpirun, mpiexec, srun, torchrun, Kubeflow or the user has put into `environment`,
/// or nothing for a process that is alone. Throws `InvalidArgument` if the variables are incomplete, contradict each
/// other, or announce more ranks than would meet.
std::optional<Identity> identity_from(const Environment& environment);

}  // namespace paddle_dp::rendezvous
