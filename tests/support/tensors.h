#pragma once

#include <algorithm>
#include <cmath>

#include <gtest/gtest.h>
#include <paddle_dp/tensor.h>

// For tests that link PaddleDP::runtime.
namespace paddle_dp::test {

/// Whether the shapes agree and no elements differ by more than `tolerance` times the largest expected one, or 1.
inline testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (!actual || actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << to_string(actual) << " is not like " << to_string(expected);
  }
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> wanted = expected.to_vector<double>();
  double scale = 1;
  for (const double value : wanted) scale = std::max(scale, std::isfinite(value) ? std::abs(value) : 0);
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= tolerance * scale) continue;
    return testing::AssertionFailure() << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

inline testing::AssertionResult is_close(const NamedTensors& actual, const NamedTensors& expected, double tolerance) {
  for (const auto& [name, tensor] : expected) {
    if (auto result = is_close(actual.at(name), tensor, tolerance); !result) return result << " in " << name;
  }
  return testing::AssertionSuccess();
}

inline NamedTensors copy_of(NamedTensors tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.clone();
  return tensors;
}

}  // namespace paddle_dp::test
