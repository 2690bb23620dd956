#pragma once

#include <string_view>
#include <tuple>
#include <type_traits>

#include "runtime/kernels/portable.h"

namespace paddle_dp::fn {

/// Describes a function that `Map` applies to each element, on every device. Its `apply` is compiled for float and
/// double, and for int64_t if it `takes_integers`.
template <int Arity, bool TakesIntegers = false>
struct Signature {
  static constexpr int arity = Arity;
  static constexpr bool takes_integers = TakesIntegers;
};

}  // namespace paddle_dp::fn
