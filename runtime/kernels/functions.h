#pragma once

#include "runtime/kernels/functions/activations.h"
#include "runtime/kernels/functions/arithmetic.h"
#include "runtime/kernels/functions/comparisons.h"
#include "runtime/kernels/functions/elementary.h"

namespace paddle_dp::fn {

/// Each device registers a kernel for every function listed here.
using All = decltype(std::tuple_cat(Arithmetic{}, Comparisons{}, Elementary{}, Activations{}));

}  // namespace paddle_dp::fn
