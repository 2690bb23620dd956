#include "models/ctr/job/statistics.h"

#include <bit>
#include <cmath>
#include <unordered_map>

#include <paddle_dp/collectives.h>

#include "models/ctr/portion.h"

namespace paddle_dp::models {

namespace {

// A digit is added to an int64 without carrying, which leaves room for 2^39 samples. The unit of a sum is 2^-192.
constexpr int digit_bits = 24, fraction_bits = 192;
constexpr int64_t digit_mask = (1 << digit_bits) - 1;

// Adds `sign` * `magnitude` * 2^`shift` units.
void add_shifted(int64_t* digits, int sign, __uint128_t magnitude, int shift) {
  int unused_bits = shift % digit_bits;
  for (digits += shift / digit_bits; magnitude != 0; ++digits, unused_bits = 0) {
    *digits += sign * static_cast<int64_t>(magnitude << unused_bits & digit_mask);
    magnitude >>= digit_bits - unused_bits;
  }
}

// The same number with every digit in range but the highest, which has the sign.
template <class Digits>
std::vector<__int128_t> carried(const Digits& digits) {
  std::vector<__int128_t> result(digits.begin(), digits.end());
  for (size_t i = 0; i + 1 < result.size(); ++i) {
    result[i + 1] += result[i] >> digit_bits;
    result[i] &= digit_mask;
  }
  return result;
}

long double units_in(const std::vector<__int128_t>& digits) {
  long double units = 0;
  for (size_t i = digits.size(); i-- > 0;) units = std::ldexp(units, digit_bits) + static_cast<long double>(digits[i]);
  return units;
}

}  // namespace

void Moments::add(int64_t number, double value) {
  if (std::isnan(value)) return;
  int64_t* const sums = &sums_[number * per_number];
  ++sums[0];
  const auto bits = std::bit_cast<uint64_t>(value);
  int shift = static_cast<int>(bits >> 52U & 0x7ffU) - 1075 + fraction_bits;
  if (shift <= -53) return;  // Zero, or far too small for float32.
  const uint64_t mantissa = ((bits & ((uint64_t{1} << 52U) - 1)) | uint64_t{1} << 52U) >> std::max(-shift, 0);
  shift = std::max(shift, 0);
  add_shifted(sums + 1, value < 0 ? -1 : 1, mantissa, shift);
  add_shifted(sums + 1 + digits, 1, static_cast<__uint128_t>(mantissa) * mantissa, 2 * shift);
}

Moments::Result Moments::finish(const Communicator& world) {
  all_reduce(world, Tensor::wrap<int64_t>(sums_));
  Result result;
  for (std::span<const int64_t> rest = sums_; !rest.empty(); rest = rest.subspan(per_number)) {
    const int64_t count = std::max<int64_t>(rest[0], 1);
    const std::vector<__int128_t> sum = carried(rest.subspan(1, digits));
    // count^2 * variance = count * squares - sum^2. The two terms nearly cancel for a date, so this too is exact.
    std::vector<__int128_t> spread = carried(rest.subspan(1 + digits, 2 * digits));
    for (__int128_t& digit : spread) digit *= count;
    for (int64_t i = 0; i < digits; ++i) {
      for (int64_t j = 0; j < digits; ++j) spread[i + j] -= sum[i] * sum[j];
    }
    const auto per_sample = [&](long double units) {
      return static_cast<double>(std::ldexp(units, -fraction_bits) / count);
    };
    result.means.push_back(per_sample(units_in(sum)));
    result.deviations.push_back(per_sample(std::sqrt(units_in(carried(spread)))));
  }
  return result;
}

void DistinctIds::add(int64_t field, uint64_t key) {
  uint8_t& longest = longest_runs_[field * buckets + key % buckets];
  longest = std::max(longest, static_cast<uint8_t>(std::countl_zero(key) + 1));
}

std::vector<double> DistinctIds::finish(const Communicator& world) {
  all_reduce(world, Tensor::wrap<uint8_t>(longest_runs_), ReduceOp::max);
  std::vector<double> counts;
  for (std::span<const uint8_t> rest = longest_runs_; !rest.empty(); rest = rest.subspan(buckets)) {
    constexpr double size = buckets, bias = 0.7213 / (1 + 1.079 / size);
    double inverses = 0;
    for (const uint8_t run : rest.first(buckets)) inverses += std::ldexp(1.0, -run);
    const double estimate = bias * size * size / inverses;
    // Few ids are counted better by the buckets that they leave empty.
    const auto empty = static_cast<double>(std::ranges::count(rest.first(buckets), 0));
    counts.push_back(estimate <= 2.5 * size && empty > 0 ? size * std::log(size / empty) : estimate);
  }
  return counts;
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
