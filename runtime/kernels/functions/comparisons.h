#pragma once

#include "runtime/kernels/functions/signature.h"

// Functions that compare their operands, or choose between them.
namespace paddle_dp::fn {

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

/// Scales an attention score and adds a mask's term. Minus infinity hides any score, even an infinite one.
struct MaskScore {
  using Takes = Signature<2>;
  static constexpr std::string_view name = "mask_score";
  double scale = 1;
  template <class T>
  PADDLE_DP_PORTABLE T apply(T score, T term) const {
    const T sum = score * static_cast<T>(scale) + term;
    return term == -static_cast<T>(INFINITY) ? term : sum;
  }
};

using Comparisons = std::tuple<Maximum, Minimum, Less, LessEqual, Equal, Where, MaskScore>;

}  // namespace paddle_dp::fn
