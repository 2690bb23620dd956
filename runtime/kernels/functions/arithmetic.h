#pragma once

#include "runtime/kernels/functions/signature.h"

// Copies, the four operations, signs and rounding.
namespace paddle_dp::fn {

struct Identity {
  using Takes = Signature<1, true>;
  static constexpr std::string_view name = "identity";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return x;
  }
};

struct Constant {
  using Takes = Signature<0, true>;
  static constexpr std::string_view name = "constant";
  double value = 0;
  int64_t integer = 0;  ///< For an integer output. A double does not hold every int64.
  template <class T>
  PADDLE_DP_PORTABLE T apply() const {
    return std::is_integral_v<T> ? static_cast<T>(integer) : static_cast<T>(value);
  }
};

struct Affine {
  using Takes = Signature<1, true>;
  static constexpr std::string_view name = "affine";
  double factor = 1, offset = 0;
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return x * static_cast<T>(factor) + static_cast<T>(offset);
  }
};

struct Add {
  using Takes = Signature<2, true>;
  static constexpr std::string_view name = "add";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return a + b;
  }
};

struct Subtract {
  using Takes = Signature<2, true>;
  static constexpr std::string_view name = "subtract";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return a - b;
  }
};

struct Multiply {
  using Takes = Signature<2, true>;
  static constexpr std::string_view name = "multiply";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return a * b;
  }
};

struct Divide {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "divide";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return a / b;
  }
};

struct DivideBy {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "divide_by";
  double divisor = 1;
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return x / static_cast<T>(divisor);
  }
};

struct Abs {
  using Takes = Signature<1, true>;
  static constexpr std::string_view name = "abs";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::abs(x);
  }
};

/// A NaN stays.
struct Sign {
  using Takes = Signature<1, true>;
  static constexpr std::string_view name = "sign";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return x > 0 ? T{1} : (x < 0 ? T{-1} : x);
  }
};

struct Floor {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "floor";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::floor(x);
  }
};

/// Halves go to the even neighbour.
struct Round {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "round";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::rint(x);
  }
};

using Arithmetic =
    std::tuple<Identity, Constant, Affine, Add, Subtract, Multiply, Divide, DivideBy, Abs, Sign, Floor, Round>;

}  // namespace paddle_dp::fn
