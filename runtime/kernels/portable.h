#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

// Marks arithmetic that is written once, for the CPU's loops and for GPU threads.
#ifdef __CUDACC__
#define PADDLE_DP_PORTABLE __host__ __device__ __forceinline__
#else
#define PADDLE_DP_PORTABLE __attribute__((always_inline)) inline
#endif

// The float versions have no branches and no calls, so that loops over them vectorise.
namespace paddle_dp::math {

/// Within 2 units in the last place. Results below 2^-125 become 0.
PADDLE_DP_PORTABLE float exp(float x) {
  constexpr float lowest = -86.5F;
  constexpr float highest = 89.F;       // Overflows to infinity.
  constexpr float rounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const float bounded = x < lowest ? lowest : (x > highest ? highest : x);
  const float shifted = bounded * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float r = (bounded - n * 0.693359375F) + n * 2.12194440e-4F;  // x - n ln 2, with ln 2 in two parts.
  float series = 1.F / 5040;
  series = series * r + 1.F / 720;
  series = series * r + 1.F / 120;
  series = series * r + 1.F / 24;
  series = series * r + 1.F / 6;
  series = series * r + 0.5F;
  series = series * r * r + r + 1.F;
  uint32_t bits = 0;
  memcpy(&bits, &shifted, sizeof bits);
  bits = (bits + 126U) << 23U;  // 2^(n-1), because 2^128 is no float.
  float half_power = 0;
  memcpy(&half_power, &bits, sizeof bits);
  return x < lowest ? 0.F : series * half_power * 2.F;
}
PADDLE_DP_PORTABLE double exp(double x) { return ::exp(x); }

/// ln(1 + x) for x from 0 to 1, as the series of 2 atanh(x / (2 + x)).
PADDLE_DP_PORTABLE float log1p_up_to_one(float x) {
  const float ratio = x / (2.F + x);
  const float s = ratio * ratio;
  const float tail = 1.F / 9 + s * (1.F / 11 + s * (1.F / 13 + s * (1.F / 15)));
  return 2.F * ratio * (1.F + s * (1.F / 3 + s * (1.F / 5 + s * (1.F / 7 + s * tail))));
}
PADDLE_DP_PORTABLE double log1p_up_to_one(double x) { return ::log1p(x); }

/// Within 5e-7 of the true value: formula 7.1.26 of Abramowitz and Stegun.
PADDLE_DP_PORTABLE float erf(float x) {
  const float t = 1.F / (1.F + 0.3275911F * ::fabsf(x));
  const float series =
      ((((1.061405429F * t - 1.453152027F) * t + 1.421413741F) * t - 0.284496736F) * t + 0.254829592F) * t;
  return ::copysignf(1.F - series * exp(-x * x), x);
}
PADDLE_DP_PORTABLE double erf(double x) { return ::erf(x); }

PADDLE_DP_PORTABLE float tanh(float x) {
  const float square = x * x;  // Near 0 the quotient cancels, and the Taylor series is exact enough.
  const float near_zero =
      x + x * square * (-1.F / 3 + square * (2.F / 15 + square * (-17.F / 315 + square * (62.F / 2835))));
  return square < 0.0625F ? near_zero : ::copysignf(1.F - 2.F / (exp(2.F * ::fabsf(x)) + 1.F), x);
}
PADDLE_DP_PORTABLE double tanh(double x) { return ::tanh(x); }

template <class T>
PADDLE_DP_PORTABLE T sigmoid(T x) {
  return T{1} / (T{1} + exp(-x));
}

/// These keep a NaN from either side.
template <class T>
PADDLE_DP_PORTABLE T max(T a, T b) {
  return a > b || a != a ? a : b;
}
template <class T>
PADDLE_DP_PORTABLE T min(T a, T b) {
  return a < b || a != a ? a : b;
}

}  // namespace paddle_dp::math
