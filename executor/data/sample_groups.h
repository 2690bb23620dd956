#pragma once

#include "runtime/base/range.h"

namespace paddle_dp {

/// The sample groups of a reproducible run that `rank` works on. The ranks' runs differ by at most one group.
inline Range groups_of_rank(int groups, int rank, int ranks) { return Range{0, groups}.share(rank, ranks); }

}  // namespace paddle_dp
