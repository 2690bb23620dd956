#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <paddle_dp/checkpoint.h>
#include <paddle_dp/loss_scaler.h>

namespace paddle_dp {

/// Deep Gradient Compression: a rank sends only the largest elements of its update, and adds the rest to later ones.
struct DgcOptions {
  /// Steps before this one send everything.
  int64_t begin_step = 0;
  /// The fraction that is held back goes through `sparsity` in this many steps, and then stays at its last.
  int64_t ramp_steps = 200;
  std::vector<double> sparsity{0.75, 0.9375, 0.984375, 0.996, 0.999};
  /// Smaller parameters, and those that are sparse or not float32, are sent whole.
  int64_t fewest_elements = 16384;
};

/// For slow links. It changes the results, by an amount that depends on the number of ranks.
struct Compression {
  /// float16 or bfloat16: dense gradients travel in it. float16 turns loss scaling on.
  std::optional<DType> dtype{};
  std::optional<DgcOptions> dgc{};
};

class DataParallel;
class Replica;

/// Another model's `DataParallel`, whose whole state goes into this one's checkpoints under `name`.
class Companion {
 public:
  Companion(std::string name, const DataParallel& parallel);

  const std::string& name() const { return name_; }
  /// For the library's own use.
  Replica& replica() const { return *replica_; }

 private:
  std::string name_;
  std::shared_ptr<Replica> replica_;
};

struct DataParallelOptions {
  std::optional<LossScaler> scaler{};
  /// Dense gradients are summed in buckets of about this size.
  int64_t bucket_bytes = 25 << 20;
  CheckpointOptions checkpoints{};
  /// If not 0, the run is reproducible, with the same bits on any number of ranks. Each batch is split into this many
  /// sample groups. `DataParallel::steps` tells a `DataLoader` the number.
  int shards = 0;
  /// Steps between two comparisons of the replicas' parameters and buffers; with 0 there are none.
  int64_t compare_every = 100;
  /// ZeRO stage 1: each rank updates one slice of the weights, keeps optimizer state for that slice alone, and sends it
  /// to the others. If this is left empty, the update is sharded wherever that adds no traffic.
  std::optional<bool> sharded_update{};
  Compression compression{};
  /// Make them first, without checkpoint options, and take their steps between this one's.
  std::vector<Companion> companions{};
  /// Records each part's forward and backward once for each set of shapes, and then replays their kernels. The body of
  /// the loop over `Step::parts` does not run for a part that is replayed, so it must do the same in every step. If it
  /// reads a value on the host, it always runs, and `DataParallel::plan` says so.
  bool capture = false;
  /// ZeRO stage 3, as in PyTorch's FSDP: weights, gradients and optimizer state are all divided among the ranks. The
  /// model may be on the CPU or deferred, and stays sharded for good; see sharding.h.
  bool shard_parameters = false;
  /// The same, but each host has a copy of the weights and gradients, so that hosts exchange them only once a step.
  bool shard_within_hosts = false;
  /// What one part's forward keeps for backward, if you know it. It only counts towards the memory that the plan needs.
  int64_t activation_bytes = 0;
};

}  // namespace paddle_dp
