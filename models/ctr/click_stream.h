#pragma once

#include "models/ctr/click_log.h"
#include "models/ctr/encoding.h"

namespace paddle_dp::models {

/// A `DataLoader` for a click log of any size. Which samples form a global batch never depends on the number of
/// ranks, and a rank parses only the samples that it trains on.
///
/// To shuffle, the files are dealt into up to 32 lanes. A window of `shuffle_buffer` samples takes the next ones of
/// every lane, in proportion, and is put in random order. A rank opens only the lanes of which it has a portion, and
/// takes the samples of each batch that it holds. Without shuffling there is one lane, in the files' order.
class ClickStream {
 public:
  ClickStream(const Communicator& world, ClickLog log, Encoding encoding, const DataLoaderOptions& options,
              int64_t shuffle_buffer);

  /// `skip_steps` seeks in it, and files that end before that step are not opened.
  BatchSource epoch(int64_t number) const;
  BatchSource operator()(int64_t number) const { return epoch(number); }
  int64_t steps_per_epoch() const;

 private:
  struct Plan;
  class Pass;
  std::shared_ptr<const Plan> plan_;
};

}  // namespace paddle_dp::models
