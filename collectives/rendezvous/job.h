#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "collectives/rendezvous/identity.h"
#include "collectives/rendezvous/invitation.h"
#include "collectives/rendezvous/roster.h"
#include "runtime/base/settings.h"

namespace paddle_dp::rendezvous {

/// One rank's membership of a job whose ranks have all met. Thread-safe.
///
/// Every wait ends at its timeout with an `Error` that names the ranks that it lacks. A process may join again, before
/// or after dropping the earlier `Job`, if all ranks do. Where rank 0 hosts the server, that lives as long as its
/// `Job`.
class Job {
 public:
  /// Waits for all ranks. `mpi` is needed, and called, only under `Discovery::mpi`.
  static std::shared_ptr<Job> join(Identity identity, const Relay& mpi = {}, Seconds timeout = settings().join_timeout);

  ~Job();

  int rank() const { return identity_.rank; }
  int size() const { return identity_.size; }

  int local_rank() const;
  int local_size() const;
  int host_count() const { return static_cast<int>(roster_.host_names.size()); }
  /// From 0, in the order of the hosts' lowest ranks.
  int host_of(int rank) const { return roster_.host_of_rank.at(rank); }
  const std::string& host_name_of(int rank) const { return roster_.host_names.at(host_of(rank)); }

  /// What all ranks of the job know. It must not be logged.
  const std::string& token() const { return identity_.token; }
  /// Random, equal on all ranks, new with each join, and no secret: it tells the groups of a trace apart.
  uint64_t session() const { return session_; }

  /// The address that engines bind: loopback on one host, else that of `PADDLE_DP_INTERFACE` or of the route to
  /// the master.
  const std::string& bind_address() const { return bind_address_; }
  /// The interface that has that address.
  std::string bind_interface() const;

  /// Stores this rank's value for `key`. Each rank has its own value, and sets it once in a session.
  void put(const std::string& key, const std::string& value) const;

  /// Waits for the value that rank `owner` puts for `key`.
  std::string get(const std::string& key, int owner, Seconds timeout = settings().join_timeout) const;

  /// Puts `value`, and returns the values of `ranks` in that order. It costs a reply of that size on every caller, so
  /// gather among those who need it: one host's ranks, or one rank a host.
  std::vector<std::string> all_gather(const std::string& key, const std::string& value, std::span<const int> ranks,
                                      Seconds timeout = settings().join_timeout) const;

 private:
  struct Link;

  explicit Job(Identity identity);
  void accept(const Invitation& invitation);
  void meet(Seconds timeout);
  std::vector<std::string> exchange(const std::string& key, const std::string* value, std::span<const int> ranks,
                                    Seconds timeout) const;

  Identity identity_;
  std::unique_ptr<Link> link_;
  Roster roster_;
  uint64_t session_ = 0;
  std::string bind_address_;
};

}  // namespace paddle_dp::rendezvous
