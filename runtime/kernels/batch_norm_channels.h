#pragma once

#include <cfloat>

#include "runtime/kernels/batch_norm.h"
#include "runtime/kernels/portable.h"

// Batch norm's arithmetic, for all devices. A kernel calls each of the structs with every channel's number.
//
// The parts of a batch can only add their sums, and sums of squares would cancel if the mean dwarfs the deviation. So
// each value is split into a pivot of few bits and a small rest. The pivots' sums are exact, and the rests' are small.
namespace paddle_dp::batch_norm {

/// A [rows, channels] tensor.
template <class T>
struct ChannelTable {
  ChannelTable(const Tensor& tensor) : first(tensor.data<T>()), channels(tensor ? tensor.size(-1) : 0) {}
  PADDLE_DP_PORTABLE explicit operator bool() const { return first != nullptr; }
  PADDLE_DP_PORTABLE T& operator()(int row, int64_t channel) const { return first[row * channels + channel]; }

  T* first;
  int64_t channels;
};

/// Rounds to 12 significant bits. What is not finite gives anything, as its rest is not finite either.
PADDLE_DP_PORTABLE double leading_bits(double value) {
  constexpr uint64_t last_kept = uint64_t{1} << 41U;
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  bits = (bits + last_kept / 2) & ~(last_kept - 1);
  memcpy(&value, &bits, sizeof bits);
  return value;
}

struct StoreTotals {
  explicit StoreTotals(const BatchNormTotals& op) : totals(op.totals), rows(static_cast<double>(op.input.size(0))) {}

  PADDLE_DP_PORTABLE void operator()(int64_t c, double pivot, double sum_of_rests, double sum_of_their_squares) const {
    totals(samples, c) = rows;
    totals(pivots, c) = pivot * rows;
    totals(pivot_squares, c) = pivot * pivot * rows;
    totals(rests, c) = sum_of_rests;
    totals(rest_squares, c) = sum_of_their_squares + pivot * sum_of_rests * 2;
  }

  ChannelTable<double> totals;
  double rows;
};

/// (x - centre) * slope + offset. The offset includes what rounding took from the centre.
template <class T>
struct Lines {
  ChannelTable<T> table;

  PADDLE_DP_PORTABLE void set(int64_t c, double centre, double slope, double offset) const {
    table(0, c) = static_cast<T>(centre);
    table(1, c) = static_cast<T>(slope);
    table(2, c) = static_cast<T>(offset + (table(0, c) - centre) * slope);
  }
  PADDLE_DP_PORTABLE T slope(int64_t c) const { return table(1, c); }
  PADDLE_DP_PORTABLE T at(int64_t c, T x) const { return (x - table(0, c)) * table(1, c) + table(2, c); }
};

template <class T>
struct StoreCoefficients {
  explicit StoreCoefficients(const BatchNormForward& op)
      : totals(op.totals),
        statistics(op.statistics),
        running_mean(op.running_mean.data<double>()),
        running_var(op.running_var.data<double>()),
        weight(op.weight.data<T>()),
        bias(op.bias.data<T>()),
        lines{op.coefficients},
        epsilon(op.epsilon) {}

  PADDLE_DP_PORTABLE void store_moments_of_batch(int64_t c) const {
    const double n = math::max(totals(samples, c), 1.0);
    const double centre = leading_bits((totals(pivots, c) + totals(rests, c)) / n);
    const double gaps = totals(pivots, c) - centre * n;
    const double shift = (gaps + totals(rests, c)) / n;
    const double squares = (totals(pivot_squares, c) - centre * (totals(pivots, c) + gaps)) +
                           (totals(rest_squares, c) - centre * totals(rests, c) * 2);
    store_moments(c, n, centre + shift, math::max(squares / n - shift * shift, 0.0));
  }

  PADDLE_DP_PORTABLE void store_moments(int64_t c, double n, double its_mean, double its_variance) const {
    statistics(count, c) = n;
    statistics(mean, c) = its_mean;
    statistics(variance, c) = its_variance;
  }

  PADDLE_DP_PORTABLE void operator()(int64_t c) const {
    totals ? store_moments_of_batch(c) : store_moments(c, 1, running_mean[c], running_var[c]);
    statistics(inverse_deviation, c) = 1 / ::sqrt(statistics(variance, c) + epsilon);
    statistics(scale, c) = statistics(inverse_deviation, c) * weight[c];
    lines.set(c, statistics(mean, c), statistics(scale, c), bias[c]);
  }

  ChannelTable<double> totals, statistics;
  const double *running_mean, *running_var;
  const T *weight, *bias;
  Lines<T> lines;
  double epsilon;
};

template <class T>
struct TrackStatistics {
  explicit TrackStatistics(const BatchNormTracking& op)
      : statistics(op.statistics),
        running_mean(op.running_mean.data<T>()),
        running_var(op.running_var.data<T>()),
        momentum(op.momentum) {}

  PADDLE_DP_PORTABLE void operator()(int64_t c) const {
    const double n = statistics(count, c);
    const double unbiased = statistics(variance, c) * n / math::max(n - 1, 1.0);
    // Outside a training step, nothing else keeps one bad batch out of the statistics for good. NaN fails the test.
    const bool is_usable = n > 1 && unbiased + ::fabs(statistics(mean, c)) < FLT_MAX;
    if (!is_usable) return;
    running_mean[c] = static_cast<T>(running_mean[c] + momentum * (statistics(mean, c) - running_mean[c]));
    running_var[c] = static_cast<T>(running_var[c] + momentum * (unbiased - running_var[c]));
  }

  ChannelTable<double> statistics;
  T *running_mean, *running_var;
  double momentum;
};

template <class T>
struct StoreParameterGradients {
  explicit StoreParameterGradients(const BatchNormGradientSums& op)
      : statistics(op.statistics),
        sums(op.sums),
        weight_gradient(op.weight_gradient.data<T>()),
        bias_gradient(op.bias_gradient.data<T>()) {}

  PADDLE_DP_PORTABLE void operator()(int64_t c) const {
    weight_gradient[c] = static_cast<T>(sums(1, c) * statistics(inverse_deviation, c));
    bias_gradient[c] = static_cast<T>(sums(0, c));
  }

  ChannelTable<double> statistics, sums;
  T *weight_gradient, *bias_gradient;
};

/// The part of an input's gradient that flows through the batch's mean and variance is a line in that input.
template <class T>
struct StoreGradientLines {
  ChannelTable<double> statistics, sums;
  Lines<T> lines;

  PADDLE_DP_PORTABLE void operator()(int64_t c) const {
    const double factor = -statistics(scale, c) / statistics(count, c);
    const double inverse = statistics(inverse_deviation, c);
    lines.set(c, statistics(mean, c), sums(1, c) * factor * inverse * inverse, sums(0, c) * factor);
  }
};

}  // namespace paddle_dp::batch_norm
