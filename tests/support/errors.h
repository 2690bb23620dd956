#pragma once

#include <exception>
#include <string>

namespace paddle_dp::test {

/// The message of the exception that `action` throws, or "no error".
template <class Action>
std::string error_of(Action&& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace paddle_dp::test
