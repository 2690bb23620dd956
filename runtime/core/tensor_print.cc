#include <ostream>

#include <paddle_dp/tensor.h>

#include "runtime/core/format.h"

namespace paddle_dp {
namespace {

// `tensor` has size 1 on the axes before `axis`.
void print_axis(std::ostream& out, const Tensor& tensor, int axis) {
  if (axis == tensor.rank()) {
    out << (is_floating(tensor.dtype()) ? fmt::format("{:.6g}", tensor.item())
                                        : fmt::to_string(tensor.to_vector<int64_t>()[0]));
    return;
  }
  constexpr int64_t shown_at_each_end = 4;
  const int64_t size = tensor.size(axis);
  const std::string separator = axis + 1 == tensor.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  out << '[';
  for (int64_t i = 0; i < size; ++i) {
    if (i > 0) out << separator;
    if (i == shown_at_each_end && size > 2 * shown_at_each_end) {
      out << "..." << separator;
      i = size - shown_at_each_end;
    }
    print_axis(out, tensor.slice(axis, i, 1), axis + 1);
  }
  out << ']';
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  return tensor ? fmt::format("{}{} on {}", tensor.dtype(), tensor.shape(), tensor.device()) : "an undefined tensor";
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  out << to_string(tensor);
  if (tensor) print_axis(out << '\n', tensor.to(cpu), 0);
  return out;
}

}  // namespace paddle_dp
