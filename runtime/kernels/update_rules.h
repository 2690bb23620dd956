#pragma once

#include <string_view>
#include <tuple>

#include "runtime/kernels/portable.h"

// The optimizers' arithmetic for one element, on every device. `state` holds that element's `states` values.
namespace paddle_dp::rule {

/// A running mean of zero gradients would otherwise stay subnormal for ever, which is slow on many processors.
template <class T>
PADDLE_DP_PORTABLE T flush_tiny(T x) {
  return std::abs(x) < static_cast<T>(1e-37) ? T{0} : x;
}

struct Sgd {
  static constexpr std::string_view name = "sgd_update";
  static constexpr int states = 0;
  double rate = 0;

  template <class T>
  PADDLE_DP_PORTABLE void apply(T& weight, T gradient, T* /*state*/) const {
    weight -= static_cast<T>(rate) * gradient;
  }
};

struct Momentum {
  static constexpr std::string_view name = "momentum_update";
  static constexpr int states = 1;
  double rate = 0, momentum = 0;
  bool nesterov = false;

  template <class T>
  PADDLE_DP_PORTABLE void apply(T& weight, T gradient, T* state) const {
    const T velocity = state[0] = flush_tiny(static_cast<T>(momentum) * state[0] + gradient);
    const T look_ahead = gradient + static_cast<T>(momentum) * velocity;
    weight -= static_cast<T>(rate) * (nesterov ? look_ahead : velocity);
  }
};

/// Plain Adagrad keeps all of the old sum and adds all of the new square.
struct Adagrad {
  static constexpr std::string_view name = "adagrad_update";
  static constexpr int states = 1;
  double rate = 0, epsilon = 0, kept = 1, added = 1;

  template <class T>
  PADDLE_DP_PORTABLE void apply(T& weight, T gradient, T* state) const {
    state[0] = flush_tiny(static_cast<T>(kept) * state[0] + static_cast<T>(added) * gradient * gradient);
    weight -= static_cast<T>(rate) * gradient / (std::sqrt(state[0]) + static_cast<T>(epsilon));
  }
};

/// `rate` and `epsilon` include the bias corrections. `weight_kept` is AdamW's decay, or 1.
struct Adam {
  static constexpr std::string_view name = "adam_update";
  static constexpr int states = 2;
  double rate = 0, epsilon = 0, beta1 = 0, beta2 = 0, weight_kept = 1;

  template <class T>
  PADDLE_DP_PORTABLE void apply(T& weight, T gradient, T* state) const {
    state[0] = flush_tiny(static_cast<T>(beta1) * state[0] + static_cast<T>(1 - beta1) * gradient);
    state[1] = flush_tiny(static_cast<T>(beta2) * state[1] + static_cast<T>(1 - beta2) * gradient * gradient);
    weight = weight * static_cast<T>(weight_kept) -
             static_cast<T>(rate) * state[0] / (std::sqrt(state[1]) + static_cast<T>(epsilon));
  }
};

/// What happens to a gradient before a rule sees it: it is scaled, clipped, and given the L2 penalty's share.
struct Preparation {
  double scale = 1, limit = INFINITY, l2 = 0;

  template <class T>
  PADDLE_DP_PORTABLE T apply(T weight, T gradient) const {
    const T scaled = gradient * static_cast<T>(scale);
    const auto bound = static_cast<T>(limit);
    return (scaled > bound ? bound : (scaled < -bound ? -bound : scaled)) + static_cast<T>(l2) * weight;
  }
};

/// Undoes what backward has multiplied the losses by, `loss_scale / divisor`, and divides by their true `count`.
PADDLE_DP_PORTABLE double true_gradient_scale(double divisor, double count, double loss_scale) {
  return (count <= 0 ? 1 : divisor / count) / loss_scale;
}

PADDLE_DP_PORTABLE double factor_to_limit(double norm, double limit) {
  constexpr double guard = 1e-6;  // As in PyTorch, so that results agree.
  const double factor = limit / (norm + guard);
  return limit > 0 && factor < 1 ? factor : 1;
}

/// `scale`, lowered so that the true gradients' `norm` and this gradient's own are within their limits. 0 is no limit.
PADDLE_DP_PORTABLE double clipped_scale(double scale, double norm, double limit, double own_squares, double own_limit) {
  const double for_all = scale * factor_to_limit(norm, limit);
  return for_all * factor_to_limit(std::sqrt(own_squares) * std::abs(for_all), own_limit);
}

/// Each device registers a kernel for every rule listed here.
using All = std::tuple<Sgd, Momentum, Adagrad, Adam>;

}  // namespace paddle_dp::rule
