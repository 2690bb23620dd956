#pragma once

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace paddle_dp {

enum class DType : uint8_t { float16, bfloat16, float32, float64, uint8, int32, int64, bool8, int8, int16 };

inline constexpr DType float16 = DType::float16;
inline constexpr DType bfloat16 = DType::bfloat16;
inline constexpr DType float32 = DType::float32;
inline constexpr DType float64 = DType::float64;
inline constexpr DType uint8 = DType::uint8;
inline constexpr DType int32 = DType::int32;
inline constexpr DType int64 = DType::int64;
inline constexpr DType bool8 = DType::bool8;
inline constexpr DType int8 = DType::int8;
inline constexpr DType int16 = DType::int16;

constexpr bool is_half(DType dtype) { return dtype == float16 || dtype == bfloat16; }
constexpr bool is_floating(DType dtype) { return is_half(dtype) || dtype == float32 || dtype == float64; }
/// Tensors of these types can be filled, copied, converted and given to collectives, but ops do not compute on them.
constexpr bool is_storage_only(DType dtype) { return dtype >= bool8; }

/// Bytes in one element.
constexpr int64_t size_of(DType dtype) {
  if (dtype == uint8 || dtype == bool8 || dtype == int8) return 1;
  if (is_half(dtype) || dtype == int16) return 2;
  return dtype == float32 || dtype == int32 ? 4 : 8;
}

std::string_view to_string(DType dtype);

/// The `DType` of a C++ type. The 16-bit types have none in standard C++: read them through a conversion.
template <class T>
constexpr DType dtype_of() {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_same_v<Plain, float>) {
    return float32;
  } else if constexpr (std::is_same_v<Plain, double>) {
    return float64;
  } else if constexpr (std::is_same_v<Plain, uint8_t>) {
    return uint8;
  } else if constexpr (std::is_same_v<Plain, int32_t>) {
    return int32;
  } else if constexpr (std::is_same_v<Plain, bool>) {
    return bool8;
  } else if constexpr (std::is_same_v<Plain, int8_t>) {
    return int8;
  } else if constexpr (std::is_same_v<Plain, int16_t>) {
    return int16;
  } else {
    static_assert(std::is_same_v<Plain, int64_t>, "tensors hold float, double, bool, uint8_t, or int8_t to int64_t");
    return int64;
  }
}

}  // namespace paddle_dp
