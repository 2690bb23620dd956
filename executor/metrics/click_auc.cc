#include <cmath>

#include <paddle_dp/click_metrics.h>
#include <paddle_dp/collectives.h>

#include "runtime/base/check.h"

namespace paddle_dp {
namespace {

// Pairs of a click and another sample that are in the right order; a tie counts half.
double ordered_pairs(std::span<const int64_t> counts) {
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
double bucket_error(std::span<const int64_t> counts) {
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

// From 0 to 1, over the logits of all probabilities that a double can hold. It is finest near the logit 0.
double place_by_logit(double probability) {
  constexpr double largest_logit = 750;
  const double logit = std::log(probability) - std::log1p(-probability);
  return 0.5 + 0.5 * std::asinh(std::clamp(logit, -largest_logit, largest_logit)) / std::asinh(largest_logit);
}

}  // namespace

AucCalculator::AucCalculator(int64_t buckets) : buckets_(buckets) {
  require(buckets >= 1, "an AucCalculator needs at least 1 bucket, not {}", buckets);
}

void AucCalculator::add(double probability, bool clicked) {
  require(!(probability < 0 || probability > 1), "AucCalculator: {} is not a probability", probability);
  const auto count = [&](std::vector<int64_t>& counts, double place) {
    counts.resize(2 * buckets_);
    const auto bucket = static_cast<int64_t>(std::isnan(place) ? 0 : place * static_cast<double>(buckets_));
    ++counts[2 * std::min(bucket, buckets_ - 1) + clicked];
  };
  count(by_logit_, place_by_logit(probability));
  count(by_probability_, probability);
  const double error = std::abs(probability - clicked);
  absolute_error_ += error;
  squared_error_ += error * error;
  predicted_ += probability;
}

Scores AucCalculator::finish(const Communicator& world) {
  std::array sums{absolute_error_, squared_error_, predicted_};
  const auto total_of = [&](std::vector<int64_t> counts) {
    counts.resize(2 * buckets_);
    all_reduce(world, Tensor::wrap<int64_t>(counts));
    return counts;
  };
  const double calibration = bucket_error(total_of(std::move(by_probability_)));
  const std::vector<int64_t> counts = total_of(std::move(by_logit_));
  *this = AucCalculator(buckets_);
  all_reduce(world, Tensor::wrap<double>(sums));
  const auto [absolute_error, squared_error, predicted] = sums;
  std::array<double, 2> classes{};
  for (size_t i = 0; i < counts.size(); ++i) classes[i % 2] += static_cast<double>(counts[i]);
  const auto [others, clicks] = classes;
  const double size = others + clicks;
  const bool diverged = std::isnan(predicted);
  return {{"auc", diverged ? predicted : ordered_pairs(counts) / (others * clicks)},
          {"bucket_error", diverged ? predicted : calibration},
          {"mae", absolute_error / size},
          {"rmse", std::sqrt(squared_error / size)},
          {"actual_ctr", clicks / size},
          {"predicted_ctr", predicted / size},
          {"copc", clicks / predicted},
          {"size", size}};
}

}  // namespace paddle_dp
