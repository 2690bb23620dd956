#pragma once

#include <string_view>
#include <tuple>

#include "runtime/kernels/portable.h"

// The functions that `Map` applies to each element, on every device. `T` is float or double, or int64_t for a
// function that `takes_integers`.
namespace paddle_dp::fn {

template <int Arity, bool TakesIntegers = false>
struct Signature {
  static constexpr int arity = Arity;
  static constexpr bool takes_integers = TakesIntegers;
};

template <class T>
PADDLE_DP_PORTABLE T normal_cdf(T x) {
  return T{0.5} * (T{1} + math::erf(x * static_cast<T>(0.7071067811865476)));
}

template <class T>
PADDLE_DP_PORTABLE T normal_density(T x) {
  return static_cast<T>(0.3989422804014327) * math::exp(T{-0.5} * x * x);
}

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
  template <class T>
  PADDLE_DP_PORTABLE T apply() const {
    return static_cast<T>(value);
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

struct Maximum {
  using Takes = Signature<2, true>;
  static constexpr std::string_view name = "maximum";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return math::max(a, b);
  }
};

struct Minimum {
  using Takes = Signature<2, true>;
  static constexpr std::string_view name = "minimum";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return math::min(a, b);
  }
};

struct Less {
  using Takes = Signature<2, true>;
  static constexpr std::string_view name = "less";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return a < b ? T{1} : T{0};
  }
};

struct LessEqual {
  using Takes = Signature<2, true>;
  static constexpr std::string_view name = "less_equal";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return a <= b ? T{1} : T{0};
  }
};

struct Equal {
  using Takes = Signature<2, true>;
  static constexpr std::string_view name = "equal";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T a, T b) const {
    return a == b ? T{1} : T{0};
  }
};

struct Where {
  using Takes = Signature<3, true>;
  static constexpr std::string_view name = "where";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T condition, T a, T b) const {
    return condition != 0 ? a : b;
  }
};

struct Exp {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "exp";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return math::exp(x);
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

struct Tanh {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "tanh";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return math::tanh(x);
  }
};

struct Sigmoid {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "sigmoid";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return math::sigmoid(x);
  }
};

struct Softplus {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "softplus";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return math::max(x, T{0}) + math::log1p_up_to_one(math::exp(-std::abs(x)));
  }
};

struct Relu {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "relu";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return x <= 0 ? T{0} : x;
  }
};

struct WherePositive {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "where_positive";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T gate, T x) const {
    return gate <= 0 ? T{0} : x;
  }
};

struct NormalCdf {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "normal_cdf";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return normal_cdf(x);
  }
};

struct Gelu {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "gelu";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return x * normal_cdf(x);
  }
};

struct GeluGradient {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "gelu_gradient";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x, T gradient) const {
    return gradient * (normal_cdf(x) + x * normal_density(x));
  }
};

/// (1 + tanh(y)) / 2 is sigmoid(2y), so the usual constants are doubled.
struct GeluTanh {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "gelu_tanh";
  static constexpr double linear = 2 * 0.7978845608028654, cubic = linear * 0.044715;
  template <class T>
  PADDLE_DP_PORTABLE static T gate(T x) {
    return math::sigmoid(x * (static_cast<T>(linear) + static_cast<T>(cubic) * x * x));
  }
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return x * gate(x);
  }
};

struct GeluTanhGradient {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "gelu_tanh_gradient";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x, T gradient) const {
    const T gate = GeluTanh::gate(x);
    const T steepness = static_cast<T>(GeluTanh::linear) + static_cast<T>(3 * GeluTanh::cubic) * x * x;
    return gradient * (gate + x * gate * (1 - gate) * steepness);
  }
};

/// Each device registers a kernel for every function listed here.
using All = std::tuple<Identity, Constant, Affine, Add, Subtract, Multiply, Divide, DivideBy, Maximum, Minimum, Less,
                       LessEqual, Equal, Where, Exp, Log, Sqrt, Power, Tanh, Sigmoid, Softplus, Relu, WherePositive,
                       Gelu, GeluGradient, NormalCdf, GeluTanh, GeluTanhGradient>;

}  // namespace paddle_dp::fn
