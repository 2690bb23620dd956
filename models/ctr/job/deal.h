#pragma once

#include <algorithm>

#include <paddle_dp/random.h>

namespace paddle_dp::models {

/// Deals the samples of a log into piles, as cards are dealt: each round gives the next samples to the piles, one each.
/// Every pile is thus an even sample of the whole log, however the log is sorted. A round starts at a random pile, so
/// that a log that repeats a pattern does not put one part of the pattern in one pile.
class Deal {
 public:
  /// Piles hold up to `pile_size` samples, unless that would make over 65,536 piles.
  Deal(int64_t samples, int64_t pile_size, Generator rng)
      : samples_(samples), piles_(std::clamp<int64_t>((samples - 1) / pile_size + 1, 1, 1 << 16)), rng_(rng) {}

  int64_t piles() const { return piles_; }
  int64_t size_of(int64_t pile) const { return samples_ / piles_ + (pile < samples_ % piles_); }

  /// The place in its pile of the sample at `position`.
  int64_t round_of(int64_t position) const { return position / piles_; }
  int64_t pile_of(int64_t position) const {
    const bool is_full_round = round_of(position) < samples_ / piles_;
    return (position + (is_full_round ? rng_.fork(round_of(position)).below(piles_) : 0)) % piles_;
  }

 private:
  int64_t samples_, piles_;
  Generator rng_;
};

}  // namespace paddle_dp::models
