#pragma once

#include <mutex>

#include <paddle_dp/programs/ctr/click_log.h>

#include "models/ctr/job/deal.h"
#include "models/ctr/job/sample_piles.h"

// The two orders in which an epoch goes through a log. Neither depends on how many ranks share the work.
namespace paddle_dp::models {

/// Gives the sample at a place of the epoch, or nothing if it is in another share. Each call asks for a later place.
using SampleAt = std::function<std::optional<Sample>(int64_t place)>;

/// Share number `share` of `shares`, in the order of the files. `log` must outlive the result.
SampleAt in_file_order(const ClickLog& log, int share, int shares);

struct ShuffleRoom {
  /// How many piles are kept at a time.
  int64_t piles = 0;
  /// How much of them may stay in memory.
  size_t memory_bytes = 0;
};

/// One share of a log in random order, by a two-pass external shuffle. The share is parsed and dealt into piles that
/// each fit in memory. An epoch takes the piles in random order, and shuffles each.
///
/// If all piles can be kept, the files are read once for all epochs. Otherwise they are read again whenever the kept
/// piles have been used, which takes longer and gives the same order.
class ShuffledShare {
 public:
  /// `log` must outlive this.
  ShuffledShare(const ClickLog& log, const Deal& deal, const ShuffleRoom& room, int share, int shares)
      : log_(log), deal_(deal), room_(room), share_(share), shares_(shares) {}

  /// This must outlive the result. Different threads may go through different epochs.
  SampleAt epoch(Generator rng);

 private:
  /// This share's samples of one pile, still as bytes, which is faster than to keep them decoded.
  struct LoadedPile {
    std::string bytes;
    /// By place in the pile. Empty for a sample of another share.
    std::vector<std::string_view> samples;
  };

  void load_pile(const std::vector<int64_t>& order, int64_t turn, LoadedPile& pile);
  SamplePiles deal_into(const std::vector<int64_t>& piles) const;

  const ClickLog& log_;
  Deal deal_;
  ShuffleRoom room_;
  int share_, shares_;
  std::mutex mutex_;
  std::optional<SamplePiles> kept_;  // Guarded by `mutex_`.
};

}  // namespace paddle_dp::models
