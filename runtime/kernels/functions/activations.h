#pragma once

#include "runtime/kernels/functions/signature.h"

// Activations, their fused gradients, and the loss that is made of one.
namespace paddle_dp::fn {

template <class T>
PADDLE_DP_PORTABLE T normal_cdf(T x) {
  return T{0.5} * (T{1} + math::erf(x * static_cast<T>(0.7071067811865476)));
}

template <class T>
PADDLE_DP_PORTABLE T normal_density(T x) {
  return static_cast<T>(0.3989422804014327) * math::exp(T{-0.5} * x * x);
}

/// Beyond this, every gate below is exactly 0 or 1, and its slope is 0.
inline constexpr int saturation = 1000;

/// For a factor of a gate or its slope, so that the product has its limit at infinity, and is not infinity times 0.
template <class T>
PADDLE_DP_PORTABLE T bounded_below(T x) {
  return x < -saturation ? static_cast<T>(-saturation) : x;
}
template <class T>
PADDLE_DP_PORTABLE T bounded(T x) {
  return x > saturation ? static_cast<T>(saturation) : bounded_below(x);
}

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

struct Silu {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "silu";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return bounded_below(x) * math::sigmoid(x);
  }
};

struct SiluGradient {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "silu_gradient";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x, T gradient) const {
    const T gate = math::sigmoid(x);
    return gradient * gate * (1 + bounded(x) * (1 - gate));
  }
};

struct Gelu {
  using Takes = Signature<1>;
  static constexpr std::string_view name = "gelu";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x) const {
    return bounded_below(x) * normal_cdf(x);
  }
};

struct GeluGradient {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "gelu_gradient";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x, T gradient) const {
    return gradient * (normal_cdf(x) + bounded(x) * normal_density(x));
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
    return bounded_below(x) * gate(x);
  }
};

struct GeluTanhGradient {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "gelu_tanh_gradient";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T x, T gradient) const {
    x = bounded(x);
    const T gate = GeluTanh::gate(x);
    const T steepness = static_cast<T>(GeluTanh::linear) + static_cast<T>(3 * GeluTanh::cubic) * x * x;
    return gradient * (gate + x * gate * (1 - gate) * steepness);
  }
};

/// softplus(logit) - logit * target, without subtracting large terms.
struct BinaryCrossEntropy {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "binary_cross_entropy_with_logits";
  template <class T>
  PADDLE_DP_PORTABLE T apply(T logit, T target) const {
    const T miss = logit < 0 ? -target : 1 - target;
    return (miss == 0 ? T{0} : miss * logit) + math::log1p_up_to_one(math::exp(-std::abs(logit)));
  }
};

using Activations = std::tuple<Tanh, Sigmoid, Softplus, Relu, WherePositive, NormalCdf, Silu, SiluGradient, Gelu,
                               GeluGradient, GeluTanh, GeluTanhGradient, BinaryCrossEntropy>;

}  // namespace paddle_dp::fn
