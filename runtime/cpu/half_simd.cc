
#include <Eigen/Core>

#include "runtime/cpu/half.h"

#define HWY_TARGET_INCLUDE "runtime/cpu/half_simd.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Highway's float16 conversions follow IEEE 754 only where the processor has them.
constexpr bool converts_in_hardware = HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128;

void widen_float16(const uint16_t* source, float* destination, int64_t count) {
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> half;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  int64_t i = 0;
  for (; converts_in_hardware && i + lanes <= count; i += lanes) {
    const auto halves = hn::LoadU(half, reinterpret_cast<const hwy::float16_t*>(source + i));
    hn::StoreU(hn::PromoteTo(wide, halves), wide, destination + i);
  }
  for (; i < count; ++i) destination[i] = Eigen::numext::bit_cast<Eigen::half>(source[i]);
}

void narrow_float16(const float* source, uint16_t* destination, int64_t count) {
  const hn::ScalableTag<float> wide;
  const hn::Rebind<hwy::float16_t, decltype(wide)> half;
  const auto lanes = static_cast<int64_t>(hn::Lanes(wide));
  int64_t i = 0;
  for (; converts_in_hardware && i + lanes <= count; i += lanes) {
    hn::StoreU(hn::DemoteTo(half, hn::LoadU(wide, source + i)), half,
               reinterpret_cast<hwy::float16_t*>(destination + i));
  }
  for (; i < count; ++i) destination[i] = Eigen::numext::bit_cast<uint16_t>(Eigen::half(source[i]));
}

void widen_bfloat16(const uint16_t* source, float* destination, int64_t count) {
  for (int64_t i = 0; i < count; ++i) destination[i] = __builtin_bit_cast(float, uint32_t{source[i]} << 16U);
}

// Highway's own conversion truncates, and Eigen's does not vectorise.
void narrow_bfloat16(const float* source, uint16_t* destination, int64_t count) {
  constexpr uint32_t quiet_nan = 0x7fc0;
  for (int64_t i = 0; i < count; ++i) {
    const auto bits = __builtin_bit_cast(uint32_t, source[i]);
    destination[i] = source[i] != source[i] ? quiet_nan : (bits + 0x7fffU + (bits >> 16U & 1U)) >> 16U;
  }
}

}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_dp {

HWY_EXPORT(widen_float16);
HWY_EXPORT(widen_bfloat16);
HWY_EXPORT(narrow_float16);
HWY_EXPORT(narrow_bfloat16);

void widen(DType half, const void* source, float* destination, int64_t count) {
  const auto convert = half == float16 ? HWY_DYNAMIC_DISPATCH(widen_float16) : HWY_DYNAMIC_DISPATCH(widen_bfloat16);
  convert(static_cast<const uint16_t*>(source), destination, count);
}

void narrow(DType half, const float* source, void* destination, int64_t count) {
  const auto convert = half == float16 ? HWY_DYNAMIC_DISPATCH(narrow_float16) : HWY_DYNAMIC_DISPATCH(narrow_bfloat16);
  convert(source, static_cast<uint16_t*>(destination), count);
}

}  // namespace paddle_dp
#endif
