#pragma once

#include <paddle_dp/communicator.h>
#include <paddle_dp/programs/datasets/lines.h>

namespace paddle_dp::models {

/// `value` / 2^64 of `limit`, rounded down.
inline int64_t scaled_below(uint64_t value, int64_t limit) {
  return static_cast<int64_t>(static_cast<__uint128_t>(value) * static_cast<uint64_t>(limit) >> 64U);
}

/// One rank's rows of a stream: the part from `first` to `last` of `whole`, spread evenly over the stream's length.
struct Portion {
  int64_t first = 0, last = 0, whole = 1;

  bool is_empty() const { return first == last; }
  bool holds(int64_t row) const {
    constexpr uint64_t golden_ratio = 0x9E3779B97F4A7C15;
    const int64_t place = scaled_below(static_cast<uint64_t>(row) * golden_ratio, whole);
    return first <= place && place < last;
  }
};

/// This rank's portion of each of some streams. Ranks take whole streams where that is nearly fair, and otherwise
/// share one.
std::vector<Portion> portions_of(const std::vector<int64_t>& sizes, int rank, int ranks);
std::vector<Portion> portions_of_files(const Communicator& world, const std::vector<TextSource>& files);

}  // namespace paddle_dp::models
