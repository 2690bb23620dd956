#pragma once

#include <unistd.h>

#include "bindings/python/native/array.h"

namespace paddle_dp::python {

/// A call's arrays, and its work if it has been started.
struct Call {
  Array input, output;
  PaddleDpWork* work = nullptr;
  pid_t process = 0;  ///< That has started it.
};

PyObject* capsule_of(std::unique_ptr<Call> started);

}  // namespace paddle_dp::python
