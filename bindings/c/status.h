#pragma once

#include <exception>

#include <paddle_dp/c_api.h>

#include "runtime/base/check.h"

namespace paddle_dp::c_api {

/// Makes `error` this thread's last one, and returns its `PaddleDpStatus`.
int status_of(const std::exception_ptr& error) noexcept;

/// Runs `body`, and lets no exception out.
template <class Body>
int guarded(const Body& body) noexcept try {
  body();
  return PADDLE_DP_OK;
} catch (...) {
  return status_of(std::current_exception());
}

template <class T>
T& given(T* pointer, const char* name) {
  require(pointer != nullptr, "{} is null", name);
  return *pointer;
}

}  // namespace paddle_dp::c_api
