#include <array>

#include <paddle_dp/dtype.h>

namespace paddle_dp {

std::string_view to_string(DType dtype) {
  constexpr std::array names{"float16", "bfloat16", "float32", "float64", "uint8",
                             "int32",   "int64",    "bool",    "int8",    "int16"};
  return names.at(static_cast<size_t>(dtype));
}

}  // namespace paddle_dp
