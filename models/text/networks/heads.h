#pragma once

#include <paddle_dp/ops.h>

namespace paddle_dp {

/// From [..., length, heads * width] to [..., heads, length, width].
inline Variable as_heads(const Variable& x, int64_t heads) {
  Shape shape = x.shape().with(-1, heads);
  shape.push_back(x.size(-1) / heads);
  return transpose(reshape(x, shape), -3, -2);
}

inline Variable joined_heads(const Variable& x) { return flatten(transpose(x, -3, -2), x.rank() - 2); }

}  // namespace paddle_dp
