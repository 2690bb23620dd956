#pragma once

#include "runtime/cuda/kernels/elements.h"

namespace paddle_dp::doubles {

/// Floating values at an address of the host.
class Numbers {
 public:
  Numbers(void* first, DType dtype) {
    narrow_.first = first;
    narrow_.dtype = dtype;
  }

  double operator[](int64_t i) const {
    return narrow_.dtype == float64 ? static_cast<const double*>(narrow_.first)[i] : narrow_[i];
  }
  void set(int64_t i, double value) const {
    if (narrow_.dtype != float64) return narrow_.set(i, static_cast<float>(value));
    static_cast<double*>(narrow_.first)[i] = value;
  }

 private:
  cuda::Elements<float> narrow_;
};

}  // namespace paddle_dp::doubles
