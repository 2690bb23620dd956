#pragma once

#include <paddle_dp/tensor.h>

namespace paddle_dp {

/// The piece of a tensor that one rank holds: all of it, a run of its elements, or evenly spaced rows.
struct TensorSlice {
  enum class Kind : int64_t { whole, elements, rows };  // NOLINT(performance-enum-size): it is sent without padding.

  static TensorSlice elements(int64_t first, int64_t count) { return {Kind::elements, first, count, 1}; }
  static TensorSlice rows(int64_t first, int64_t count, int64_t step) { return {Kind::rows, first, count, step}; }

  bool is_whole() const { return kind == Kind::whole; }
  /// A view of this piece of a contiguous tensor: the tensor itself, a vector, or a matrix with gaps between its rows.
  Tensor of(const Tensor& whole) const;
  /// The shape of that view.
  Shape shape_in(const Shape& whole) const;

  bool operator==(const TensorSlice&) const = default;

  Kind kind = Kind::whole;
  int64_t first = 0, count = 0, step = 1;
};

/// Some values of a tensor, and where they lie in it. `values` is contiguous, and has the slice's elements.
struct SlicedValues {
  TensorSlice slice;
  Tensor values;
};

/// Copies the elements that both hold, of a tensor of the given `shape`. It converts types and devices.
void copy_overlap(const Shape& shape, const SlicedValues& from, const SlicedValues& to);

}  // namespace paddle_dp
