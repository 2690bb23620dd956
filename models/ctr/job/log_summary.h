#pragma once

#include <paddle_dp/programs/ctr/model_card.h>
#include <paddle_dp/programs/job.h>

#include "models/ctr/job/statistics.h"

namespace paddle_dp::models {

/// What a pass over the training data finds: the normalisation, and what to tell the user of each column.
class LogSummary {
 public:
  /// `card` must outlive it.
  explicit LogSummary(ModelCard& card);

  void add(const Sample& sample);
  /// Collective. Gives the card its normalisation, unless that came with the weights, and prints how each column is
  /// read. For hashed tables, it returns "colliding_ids".
  Scores finish(const Job& job);
  /// After `finish`, of all ranks.
  int64_t samples() const { return samples_; }

 private:
  ModelCard& card_;
  int64_t samples_ = 0;
  Moments moments_;
  DistinctIds distinct_;
  std::optional<Collisions> collisions_;
};

}  // namespace paddle_dp::models
