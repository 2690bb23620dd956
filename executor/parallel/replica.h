#pragma once

#include <atomic>

#include <paddle_dp/data_parallel.h>

#include "executor/data/share.h"
#include "executor/parallel/buckets.h"
#include "executor/parallel/digests.h"
#include "executor/parallel/layer_exchange.h"

namespace paddle_dp {

class Checkpointer;

/// What a `DataParallel` keeps from step to step.
class Replica {
 public:
  Replica(const Communicator& callers_world, const nn::Module& module, const Optimizer& its_optimizer,
          const DataParallelOptions& options);
  ~Replica();

  /// Tells the other ranks why this one gives up.
  void abort(const std::string& reason) const;
  /// Collective if the optimizer's trainable parameters have changed: lays out their buckets anew.
  void refresh_buckets();
  /// Collective in some steps: the last part of a step, which keeps the replicas alike.
  void end_step(bool applied);
  std::string name_of(const Variable& parameter) const;

  /// A group of its own, so that the caller's collectives cannot fall between buckets on some ranks only.
  const Communicator world;
  const nn::Module model;
  const Optimizer optimizer;
  const int shards;
  const Range own_shards;
  const LayerExchange layers;
  const double first_learning_rate;
  std::optional<LossScaler> scaler;
  std::optional<Buckets> buckets;

  int64_t steps_taken = 0, steps_skipped = 0;
  DataPosition position;
  bool has_begun_steps = false;
  bool has_open_step = false;
  std::atomic<bool> stop_requested = false;
  bool was_stopped = false;

  std::filesystem::path resumed_from;
  std::unique_ptr<Checkpointer> checkpoints;  ///< Null without a folder to save in.

 private:
  int64_t bucket_bytes_, compare_every_;
  Digests digests_;
  std::vector<Variable> bucketed_;
};

/// Whether its gradient travels as rows and not in a bucket.
bool is_sparse_parameter(const Variable& parameter);

}  // namespace paddle_dp
