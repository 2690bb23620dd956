#include <utility>

#include <fmt/format.h>
#include <paddle_dp/scalar.h>

namespace paddle_dp {

bool Scalar::fits(DType dtype) const {
  if (is_floating(dtype)) return true;
  if (!whole_) return false;
  if (dtype == uint8) return std::in_range<uint8_t>(*whole_);
  if (dtype == bool8) return *whole_ == 0 || *whole_ == 1;
  if (dtype == int8) return std::in_range<int8_t>(*whole_);
  if (dtype == int16) return std::in_range<int16_t>(*whole_);
  return dtype == int64 || std::in_range<int32_t>(*whole_);
}

std::string to_string(Scalar number) {
  const std::optional<int64_t> whole = number.whole();
  return number.is_integer() && whole ? fmt::to_string(*whole) : fmt::to_string(number.real());
}

}  // namespace paddle_dp
