#include <algorithm>
#include <ostream>

#include <paddle_dp/shape.h>

#include "runtime/base/check.h"
#include "runtime/core/format.h"

namespace paddle_dp {

Shape::Shape(std::span<const int64_t> values) {
  require(values.size() <= max_rank, "a tensor has at most {} axes, not {}", max_rank, values.size());
  rank_ = static_cast<int>(values.size());
  std::copy(values.begin(), values.end(), values_.begin());
}

void Shape::insert(int axis, int64_t value) {
  require(rank_ < max_rank, "a tensor has at most {} axes", max_rank);
  std::copy_backward(begin() + axis, end(), values_.begin() + rank_ + 1);
  values_[axis] = value;
  ++rank_;
}

void Shape::erase(int axis) {
  std::copy(begin() + axis + 1, end(), values_.begin() + axis);
  values_[--rank_] = 0;
}

Shape Shape::with(int axis, int64_t value) const {
  Shape changed = *this;
  changed[this->axis(axis)] = value;
  return changed;
}

int Shape::axis(int64_t possibly_negative) const {
  require(possibly_negative >= -rank_ && possibly_negative < rank_, "the shape {} has no axis {}", *this,
          possibly_negative);
  return static_cast<int>(possibly_negative < 0 ? possibly_negative + rank_ : possibly_negative);
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", ")); }

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

}  // namespace paddle_dp
