#include <algorithm>
#include <cstring>

#include "collectives/shm/uncached_copy.h"

#define HWY_TARGET_INCLUDE "collectives/shm/uncached_copy_simd.cc"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace paddle_dp::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void stream_bytes(std::byte* destination, const std::byte* source, int64_t bytes) {
  const hn::ScalableTag<uint8_t> vector;
  const auto lanes = static_cast<int64_t>(hn::Lanes(vector));
  int64_t done = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(destination) % lanes);
  std::memcpy(destination, source, done);
  for (; done + lanes <= bytes; done += lanes) {
    hn::Stream(hn::LoadU(vector, reinterpret_cast<const uint8_t*>(source + done)), vector,
               reinterpret_cast<uint8_t*>(destination + done));
  }
  std::memcpy(destination + done, source + done, bytes - done);
  hwy::FlushStream();
}

}  // namespace paddle_dp::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace paddle_dp {

HWY_EXPORT(stream_bytes);

void copy_uncached(std::byte* destination, const std::byte* source, int64_t bytes) {
  HWY_DYNAMIC_DISPATCH(stream_bytes)(destination, source, bytes);
}

}  // namespace paddle_dp
#endif
