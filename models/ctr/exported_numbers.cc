#include "models/ctr/exported_numbers.h"

#include <cmath>

#include <paddle_dp/ops.h>

namespace paddle_dp::models {
namespace {

double divisor_of(const Encoding& encoding, int64_t number) {
  return encoding.deviations[number] == 0 ? 1 : encoding.deviations[number];
}

// `raw` less a number for each column. Near that number the first difference is exact.
Variable offsets_from(const std::vector<double>& centres, const SplitNumbers& raw) {
  const SplitNumbers centre = split_numbers(centres, {std::ssize(centres)});
  const Device device = raw.rounded.device();
  const Tensor coarse = raw.rounded - centre.rounded.to(device), rest = centre.remainders.to(device);
  return raw.remainders ? coarse + (raw.remainders - rest) : coarse - rest;
}

// Near the number c whose logarithm is the mean, the two logarithms differ by log(1 + (x - c) / (1 + c)). ONNX has no
// log1p, so that is the series 2 atanh(s). Further out, `coarse` is exact enough.
Variable centred_logarithms(const std::vector<double>& means, const SplitNumbers& raw, const Variable& coarse) {
  std::vector<double> centres;
  centres.reserve(means.size());
  for (const double mean : means) centres.push_back(std::copysign(std::expm1(std::abs(mean)), mean));
  const Tensor centre = Tensor::from(centres).to(float32).to(raw.rounded.device());
  const Variable growth = offsets_from(centres, raw) * sign(centre) / (abs(centre) + 1);
  const Variable s = growth / (growth + 2), square = s * s;
  const Variable fine = sign(centre) * s * (2 + square * (2.0 / 3 + square * (2.0 / 5)));
  return where(greater(raw.rounded * centre, 0), where(less(abs(growth), 0.25), fine, coarse), coarse);
}

}  // namespace

SplitNumbers split_numbers(const std::vector<double>& numbers, const Shape& shape) {
  std::vector<float> rounded, remainders;
  for (const double number : numbers) {
    const float nearest = rounded.emplace_back(static_cast<float>(number));
    remainders.push_back(std::isfinite(nearest) ? static_cast<float>(number - nearest) : 0);
  }
  return {Tensor::from(rounded, shape), Tensor::from(remainders, shape)};
}

bool needs_remainders(const Encoding& encoding) {
  constexpr double far_from_zero = 100;
  for (int64_t j = 0; j < std::ssize(encoding.means) && !encoding.rounds_first; ++j) {
    if (std::abs(encoding.means[j]) > far_from_zero * divisor_of(encoding, j)) return true;
  }
  return false;
}

Tensor standardised_in_ops(const Encoding& encoding, const SplitNumbers& raw) {
  std::vector<double> divisors(encoding.means.size());
  for (int64_t j = 0; j < std::ssize(divisors); ++j) divisors[j] = divisor_of(encoding, j);
  const std::vector<double> limits = encoding.limits();
  const Tensor& x = raw.rounded;
  const auto row = [&](const std::vector<double>& values) { return Tensor::from(values).to(float32).to(x.device()); };
  Variable centred =
      offsets_from(encoding.means, encoding.logarithms ? SplitNumbers{(sign(x) * log1p(abs(x))).value(), {}} : raw);
  if (encoding.logarithms && raw.remainders) centred = centred_logarithms(encoding.means, raw, centred);
  return where(equal(x, x), minimum(maximum(centred / row(divisors), -row(limits)), row(limits)), 0).value();
}

}  // namespace paddle_dp::models
