// Reading and writing rows, which all indexing comes down to.
#pragma once

#include <paddle_dp/kernel.h>

#include "imperative/ops/support.h"

namespace paddle_dp {

/// Launches a primitive that checks indices into `indexed`. On the CPU, its error then names `op` and that tensor.
template <class Primitive>
void launch_for(std::string_view op, const Tensor& indexed, const Primitive& primitive) {
  try {
    launch(primitive);
  } catch (const InvalidArgument& error) {
    fail("{}: {}, for {}", op, error.what(), indexed);
  }
}

/// `embedding`, whose errors name `op` and the tensor `indexed`.
Variable take_rows(std::string_view op, const Tensor& indexed, const Variable& table, const Tensor& ids);

/// A table of `height` rows that holds the sum of the `values` given for each of `rows`: the adjoint of `take_rows`.
Variable sum_into_rows(const Variable& values, const Tensor& rows, int64_t height);

/// The same pair for a vector of int64 `rows` that are valid and distinct, and will not change. Neither needs to sort.
Variable take_distinct_rows(const Variable& table, const Tensor& rows);
Variable put_distinct_rows(const Variable& values, const Tensor& rows, int64_t height);

/// A copy of `ids` as an int64 vector. A gradient outlives the forward pass, and the caller may reuse its ids
/// meanwhile.
Tensor own_row_numbers(std::string_view op, const Tensor& ids, const Variable& table);

/// For each of `count` positions, the group that holds it. Group `g` goes from `offsets[g]` up to `offsets[g + 1]`.
Tensor group_of_each_position(const Tensor& offsets, int64_t count);

/// Gives the table, which is input 0, the gradient `values` for its `rows`.
void add_to_rows(Backward& back, const Tensor& rows, const Variable& values, int64_t height);

}  // namespace paddle_dp
