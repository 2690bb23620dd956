#include "models/ctr/statistics.h"

#include <bit>
#include <cmath>
#include <unordered_map>

#include <paddle_dp/collectives.h>

#include "models/ctr/portion.h"

namespace paddle_dp::models {

void Moments::add(int64_t number, float value) {
  if (std::isnan(value)) return;
  const auto bits = std::bit_cast<uint32_t>(value);
  const int64_t exponent = bits >> 23U & 0xffU;
  const int64_t mantissa = (bits & 0x7fffffU) | (exponent > 0 ? 0x800000U : 0);
  int64_t* sums = &sums_[(number * exponents + std::max<int64_t>(exponent, 1)) * 4];
  sums[0] += 1;
  sums[1] += value < 0 ? -mantissa : mantissa;
  sums[2] += mantissa * mantissa >> 24;
  sums[3] += mantissa * mantissa & 0xffffff;
}

Moments::Result Moments::finish(const Communicator& world) {
  all_reduce(world, Tensor::wrap<int64_t>(sums_));
  Result result;
  for (auto sums = sums_.begin(); sums != sums_.end();) {
    long double count = 0, sum = 0, squares = 0;
    for (int exponent = 0; exponent < exponents; ++exponent, sums += 4) {
      const long double unit = std::ldexp(1.0L, exponent - 150);
      count += sums[0];
      sum += unit * sums[1];
      squares += unit * unit * (0x1p24L * sums[2] + sums[3]);
    }
    const long double mean = count > 0 ? sum / count : 0;
    const long double variance = count > 0 ? squares / count - mean * mean : 0;
    constexpr long double rounding = 1e-17;
    result.means.push_back(static_cast<double>(mean));
    result.deviations.push_back(variance > rounding * mean * mean ? static_cast<double>(std::sqrt(variance)) : 1);
  }
  return result;
}

bool Collisions::is_watched(uint64_t key) const {
  return (scaled_below(key, table_rows_) & (stride_ - 1)) == stride_ - 1;
}

void Collisions::add(uint64_t key) {
  constexpr size_t most_keys = 1 << 16;
  if (!is_watched(key)) return;
  keys_.insert(key);
  while (keys_.size() > most_keys) {
    stride_ *= 2;
    std::erase_if(keys_, [&](uint64_t kept) { return !is_watched(kept); });
  }
}

Collisions::Result Collisions::finish(const Communicator& world) {
  const std::vector<int64_t> own(keys_.begin(), keys_.end());
  keys_.clear();
  all_reduce(world, Tensor::wrap<int64_t>({&stride_, 1}), ReduceOp::max);
  for (const int64_t key : all_gather(world, Tensor::from(own)).to_vector<int64_t>()) add(key);
  const int64_t watched_rows = table_rows_ / stride_;
  if (watched_rows == 0) return {NAN, 1, false};  // Even one row has too many ids to keep.

  std::unordered_map<int64_t, int64_t> ids_of_row;
  for (const uint64_t key : keys_) ++ids_of_row[scaled_below(key, table_rows_)];
  double colliding = 0;
  for (const auto& [row, ids] : ids_of_row) colliding += ids > 1 ? static_cast<double>(ids) : 0;
  const auto ids = static_cast<double>(keys_.size());
  return {ids * static_cast<double>(table_rows_) / static_cast<double>(watched_rows), ids > 0 ? colliding / ids : 0,
          stride_ == 1};
}

}  // namespace paddle_dp::models
