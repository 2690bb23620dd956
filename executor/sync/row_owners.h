#pragma once

#include <paddle_dp/collectives.h>

#include "executor/state/tensor_slice.h"
#include "runtime/core/factored_rows.h"

// Row r of a table belongs to rank r % ranks, where it is own row number r / ranks. Taking turns evens out the work
// also where low row numbers are far more common.
namespace paddle_dp {

TensorSlice own_rows(const Communicator& world, int64_t height);

/// Collective: this rank's rows of the sum of all ranks' `sparse`, merged, and under their own numbers.
SelectedRows sum_own_rows(const Communicator& world, const SelectedRows& sparse);
/// The same collective: ranks may differ in the form that they give.
SelectedRows sum_own_rows(const Communicator& world, const FactoredRows& factored);

/// The same of a gradient that is already the whole sum.
SelectedRows take_own_rows(const Communicator& world, const Gradient& sum);

/// Collective: gives every rank's `table` the rows that each has changed in its own, given by their own numbers.
void publish_own_rows(const Communicator& world, const Tensor& table, const Tensor& changed);

}  // namespace paddle_dp
