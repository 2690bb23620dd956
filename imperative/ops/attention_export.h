#pragma once

#include <paddle_dp/ops/attention.h>

namespace paddle_dp {

/// The mapping of `attention` without `past`. Opset 17 has no such node, so it is in ops that leave every size open.
Variable export_attention(const Variable& query, const Variable& key, const Variable& value,
                          const AttentionOptions& options);

}  // namespace paddle_dp
