#include <cmath>

#include <paddle_dp/click_metrics.h>
#include <paddle_dp/collectives.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// Pairs of a click and another sample that are in the right order; a tie counts half.
double ordered_pairs(const std::vector<int64_t>& counts) {
  double pairs = 0;
  double others_below = 0;
  for (size_t i = 0; i < counts.size(); i += 2) {
    const auto others = static_cast<double>(counts[i]);
    pairs += static_cast<double>(counts[i + 1]) * (others_below + others / 2);
    others_below += others;
  }
  return pairs;
}

// How far the click rate is from the predicted one, relatively, over windows of buckets that are narrow and yet hold
// enough samples to tell.
double bucket_error(const std::vector<int64_t>& counts) {
  constexpr double widest_window = 0.01;
  constexpr double largest_uncertainty = 0.05;
  struct Window {
    double start = -1, samples = 0, predicted = 0, clicks = 0;
  } window;
  Mean error;
  for (size_t i = 0; i < counts.size(); i += 2) {
    const double rate = static_cast<double>(i) / static_cast<double>(counts.size());
    if (rate - window.start > widest_window) window = {.start = rate};
    const auto samples = static_cast<double>(counts[i] + counts[i + 1]);
    window.samples += samples;
    window.predicted += rate * samples;
    window.clicks += static_cast<double>(counts[i + 1]);
    if (window.predicted == 0) continue;
    if (std::sqrt((1 - window.predicted / window.samples) / window.predicted) >= largest_uncertainty) continue;
    error.add(Mean{std::abs(window.clicks / window.predicted - 1) * window.samples, window.samples});
    window = {};
  }
  return error.count > 0 ? error.value() : 0;
}

}  // namespace

AucCalculator::AucCalculator(int64_t buckets) : buckets_(buckets) {
  require(buckets >= 1, "an AucCalculator needs at least 1 bucket, not {}", buckets);
}

void AucCalculator::add(double probability, bool clicked) {
  require(!(probability < 0 || probability > 1), "AucCalculator: {} is not a probability", probability);
  counts_.resize(2 * buckets_);
  const double place = std::isnan(probability) ? 0 : probability * static_cast<double>(buckets_);
  ++counts_[2 * std::min(static_cast<int64_t>(place), buckets_ - 1) + clicked];
  const double error = std::abs(probability - clicked);
  absolute_error_ += error;
  squared_error_ += error * error;
  predicted_ += probability;
}

Scores AucCalculator::finish(const Communicator& world) {
  std::array sums{absolute_error_, squared_error_, predicted_};
  std::vector<int64_t> counts = std::move(counts_);
  *this = AucCalculator(buckets_);
  counts.resize(2 * buckets_);
  all_reduce(world, Tensor::wrap<int64_t>(counts));
  all_reduce(world, Tensor::wrap<double>(sums));
  const auto [absolute_error, squared_error, predicted] = sums;
  std::array<double, 2> classes{};
  for (size_t i = 0; i < counts.size(); ++i) classes[i % 2] += static_cast<double>(counts[i]);
  const auto [others, clicks] = classes;
  const double size = others + clicks;
  const bool diverged = std::isnan(predicted);
  return {{"auc", diverged ? predicted : ordered_pairs(counts) / (others * clicks)},
          {"bucket_error", diverged ? predicted : bucket_error(counts)},
          {"mae", absolute_error / size},
          {"rmse", std::sqrt(squared_error / size)},
          {"actual_ctr", clicks / size},
          {"predicted_ctr", predicted / size},
          {"copc", clicks / predicted},
          {"size", size}};
}

}  // namespace paddle_dp
