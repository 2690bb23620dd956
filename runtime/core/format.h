#pragma once

#include <concepts>

#include <fmt/format.h>
#include <paddle_dp/tensor.h>

// Lets messages take a shape, type, device, tensor or number as it is, and describe it only when they are formatted.
template <class T>
requires std::same_as<T, paddle_dp::Shape> || std::same_as<T, paddle_dp::DType> || std::same_as<T, paddle_dp::Device> ||
    std::same_as<T, paddle_dp::Tensor> || std::same_as<T, paddle_dp::Scalar>
struct fmt::formatter<T> : fmt::formatter<std::string_view> {
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(paddle_dp::to_string(value), context);
  }
};

#if FMT_VERSION >= 110000  // The build then includes <fmt/ranges.h>, which would also format a shape.
template <>
struct fmt::is_range<paddle_dp::Shape, char> : std::false_type {};
#endif
