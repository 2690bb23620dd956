#pragma once

/// Ends a file that Highway compiles for each instruction set. When the library is loaded, the version of
/// `void function()` that suits the processor runs, and registers the kernels of that instruction set.
#define PADDLE_DP_REGISTER_FOR_THIS_PROCESSOR(function)                                             \
  namespace paddle_dp {                                                                             \
  namespace {                                                                                       \
  HWY_EXPORT(function);                                                                             \
  [[maybe_unused]] const bool registered = [] { return HWY_DYNAMIC_DISPATCH(function)(), true; }(); \
  }                                                                                                 \
  }
