#pragma once

#include "runtime/kernels/functions/signature.h"

// Powers, logarithms, and the trigonometric and error functions.
namespace paddle_dp::fn {

struct Exp {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "exp";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return math::exp(x);
  }
};

struct Expm1 {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "expm1";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::expm1(x);
  }
};

struct Log {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "log";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::log(x);
  }
};

struct Log1p {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "log1p";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::log1p(x);
  }
};

struct Sqrt {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "sqrt";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::sqrt(x);
  }
};

struct Power {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "power";
  double exponent = 1;
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::pow(x, static_cast<T>(exponent));
  }
};

struct Sin {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "sin";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::sin(x);
  }
};

struct Cos {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "cos";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::cos(x);
  }
};

struct Erf {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "erf";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return std::erf(x);
  }
};

using Elementary = std::tuple<Exp, Expm1, Log, Log1p, Sqrt, Power, Sin, Cos, Erf>;

}  // namespace paddle_dp::fn
