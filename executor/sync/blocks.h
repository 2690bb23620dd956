#pragma once

#include "executor/sync/plan.h"

namespace paddle_dp {

/// Puts those of the plan's parameters into blocks, whose weights are gathered together. A block is the largest module
/// that has at most an eighth of their bytes, which in a deep model is one layer. Small neighbours share a block.
void assign_blocks(Plan& plan, const std::vector<size_t>& sharded);

}  // namespace paddle_dp
