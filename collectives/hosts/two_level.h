#pragma once

#include <memory>

#include "collectives/core/backend.h"
#include "collectives/hosts/rail.h"

namespace paddle_dp {

/// The collectives of a group on several hosts, in three phases: to each host's leader through shared memory, among the
/// leaders on the engine, and back. So a host's link carries the data once, however many ranks the host has.
///
/// Every operation has all three, with a barrier where there is nothing to move: the first compares the call within
/// the host, and the last holds the other ranks back until the leaders have compared it too.
///
/// A large all-reduce, reduce-scatter or all-gather is striped over several rails instead (striped.cc).
class TwoLevelBackend final : public Backend {
 public:
  /// There are as many `rails` on all hosts. `rail` is this rank's, or null if its local rank is not below `rails`.
  TwoLevelBackend(const Topology& topology, std::unique_ptr<Backend> local, std::unique_ptr<Rail> rail, int rails)
      : topology_(topology), local_(std::move(local)), rail_(std::move(rail)), rails_(rails) {}

  void begin(const Fingerprint& call) override;
  void barrier() override;
  void broadcast(std::byte* data, int64_t bytes, int root) override;
  void all_reduce(std::byte* data, int64_t bytes, Reduction reduction) override;
  void reduce_scatter(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction) override;
  void all_gather(const std::byte* part, std::byte* whole, Slices slices) override;
  void all_to_all(const std::byte* input, Slices sent, std::byte* output, Slices received) override;

 private:
  bool leads() const { return topology_.local_rank == 0; }
  /// What a host does of `reduction`, and what is left to do between the hosts.
  std::pair<Reduction, Reduction> in_two_stages(Reduction reduction) const;
  /// Reduces this host's `input` into the leader's `output`, and returns what is left for the leaders to do.
  Reduction reduce_to_leader(const std::byte* input, std::byte* output, int64_t bytes, Reduction reduction);
  /// Local slices in which the leader has `bytes`, and the others nothing.
  std::vector<Slice> all_for_leader(int64_t bytes) const;
  std::vector<Slice> local_slices(Slices slices) const;
  Rail::Holdings holdings_of(Slices slices) const;
  void exchange_unpacked(const std::byte* input, Slices sent, std::byte* output, Slices received);
  void route(const std::vector<Slice>& tables, const std::byte* inputs, Slices input_slices, std::byte* outputs,
             Slices output_slices);

  /// How many rails carry a call of `bytes`.
  int rails_for(int64_t bytes) const;
  /// For each local rank, the slice that it carries of those of `host`'s ranks from its local rank `first` on.
  std::vector<Slice> stripe_of(Slices slices, int host, int first, int rails) const;
  void all_reduce_striped(std::byte* data, int64_t bytes, Reduction reduction, int rails);
  void reduce_scatter_striped(const std::byte* whole, Slices slices, std::byte* part, Reduction reduction, int rails);
  void all_gather_striped(std::byte* whole, Slices slices, int rails);
  void end_striped();

  const Topology& topology_;
  std::unique_ptr<Backend> local_;
  std::unique_ptr<Rail> rail_;
  const int rails_;
};

}  // namespace paddle_dp
