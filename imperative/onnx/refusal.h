#pragma once

#include <paddle_dp/error.h>

namespace paddle_dp::onnx {

/// What an export throws while the function runs, as opposed to the function's own errors.
class Refusal : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

}  // namespace paddle_dp::onnx
