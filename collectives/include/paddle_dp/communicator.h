#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// A collective that cannot complete: a peer is dead, gone, stuck or disagrees. The communicator stays broken.
class CommunicationError : public Error {
 public:
  CommunicationError(const std::string& message, int rank, int peer);

  /// The rank that throws.
  int rank() const { return rank_; }
  /// The rank that caused the failure. It may be this one.
  int peer() const { return peer_; }

 private:
  int rank_;
  int peer_;
};

struct CommunicatorOptions {
  /// What `Communicator::device()` returns.
  Device device = cpu;
  /// How long a collective waits for a live peer before it fails. The default is `PADDLE_DP_TIMEOUT`.
  std::optional<std::chrono::duration<double>> timeout;
  /// How long it waits before it logs whom it waits for. The default is `PADDLE_DP_STALL_WARNING`.
  std::optional<std::chrono::duration<double>> stall_warning;
  /// Every thread that waits for a peer asks this 20 times a second. True breaks the communicator, as `abort` does.
  std::function<bool()> is_interrupted{};
};

/// A key-value store of the caller's that all ranks reach, such as etcd, Redis or PyTorch's. Keys and values are short
/// ASCII texts. Whoever can write to it can join the group, but no secret can be read from it.
struct KeyValueStore {
  /// Each key is set once, so give each communicator a store, or a prefix, of its own.
  std::function<void(const std::string& key, const std::string& value)> set;
  /// Waits up to `timeout` for the key to be set.
  std::function<std::optional<std::string>(const std::string& key, std::chrono::duration<double> timeout)> get;
};

class Group;

/// A shared handle to a group of ranks. All ranks make the same calls in the same order, each from one thread at a
/// time. A rank leaves the group when its last handle goes, after the collectives that it has started.
class Communicator {
 public:
  /// Joins the job that started this process; a world of one if none did.
  static Communicator from_environment(const CommunicatorOptions& options = {});
  /// Collective over an MPI communicator of the host program, given as `MPI_Comm_c2f` returns it. Ranks keep their
  /// numbers. The program finalises MPI, after the last handle has gone. Below `MPI_THREAD_MULTIPLE`, a collective
  /// between hosts is done by the time that its `start_` form returns.
  static Communicator from_mpi(int mpi_communicator, const CommunicatorOptions& options = {});
  /// Collective among `size` ranks, which find each other through `store`. For a part of a larger job, `job_ranks` has
  /// the job's number of each rank, by which messages then name them. `options.timeout` also limits the meeting.
  static Communicator from_store(const KeyValueStore& store, int rank, int size,
                                 const CommunicatorOptions& options = {}, const std::vector<int>& job_ranks = {});
  /// A world of one.
  static Communicator alone(const CommunicatorOptions& options = {});

  int rank() const;
  int size() const;
  /// Among the group's ranks on this host.
  int local_rank() const;
  int local_size() const;
  Device device() const;
  /// Such as "shm" or "shm+gloo"; "none" in a world of one.
  std::string backend() const;
  /// Whether something other than the caller's cores can advance a started collective: a network, a card, a spare core.
  bool overlaps() const;

  /// Collective. A zeroed tensor on `device()` that the ranks of a host map, so that it and its contiguous views need
  /// no staging copy. It may outlive the communicator.
  Tensor allocate(const Shape& shape, DType dtype) const;
  /// Collective. The ranks that give the same colour form a new group, ordered by `key` and then by rank, with its own
  /// order of calls.
  Communicator split(int color, int key = 0) const;
  /// Collective. A new group of the same ranks, whose `device()` is the given one.
  Communicator on_device(Device device) const;
  /// Tells the peers why this rank gives up: their pending and later calls throw with `reason`, also in this rank's
  /// groups that have been split from this one. Any thread may call.
  void abort(const std::string& reason) const;

  /// For the library's own use.
  explicit Communicator(std::shared_ptr<Group> group) : group_(std::move(group)) {}
  Group& group() const { return *group_; }

 private:
  std::shared_ptr<Group> group_;
};

}  // namespace paddle_dp
