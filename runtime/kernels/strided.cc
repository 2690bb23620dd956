#include "runtime/kernels/strided.h"

namespace paddle_dp {

StridedWalk::StridedWalk(std::span<const Tensor* const> operands) {
  const Shape& shape = operands[0]->shape();
  const Shape& leading = operands[0]->strides();
  Shape innermost_first;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    int place = 0;
    while (place < innermost_first.rank() && leading[innermost_first[place]] < leading[axis]) ++place;
    innermost_first.insert(place, axis);
  }

  for (const int64_t axis : innermost_first) {
    const int last = sizes.rank() - 1;
    bool continues_last = last >= 0;
    for (size_t i = 0; continues_last && i < operands.size(); ++i) {
      continues_last = operands[i]->strides()[axis] == strides[i][last] * sizes[last];
    }
    if (continues_last) {
      sizes[last] *= shape[axis];
      continue;
    }
    sizes.push_back(shape[axis]);
    for (size_t i = 0; i < operands.size(); ++i) strides[i].push_back(operands[i]->strides()[axis]);
  }

  if (sizes.rank() == 0) {
    sizes = {1};
    strides.fill({1});
  }
}

}  // namespace paddle_dp
