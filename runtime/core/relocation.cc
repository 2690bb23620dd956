// Moving a primitive's tensors to another device without a kernel: as the plain bytes that they span.
#include <numeric>

#include <paddle_dp/kernel.h>

#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"
#include "runtime/core/format.h"
#include "runtime/core/strides.h"

namespace paddle_dp::detail {
namespace {

int64_t spanned_bytes(const Tensor& tensor) { return spanned_elements(tensor) * size_of(tensor.dtype()); }

Tensor bytes_at(std::byte* first, int64_t count, const Tensor& owner) {
  return Tensor::wrap(first, {count}, uint8, owner.device(), std::make_shared<Tensor>(owner));
}

// A view with the shape and strides of `model`, from `offset` bytes into `memory`. Every view is a row-major block
// that has been sliced, permuted and broadcast, so this finds such a block and does the same.
Tensor view_like(const Tensor& model, const Tensor& memory, int64_t offset) {
  const auto wrap = [&](const Shape& shape) {
    return Tensor::wrap(memory.data<std::byte>() + offset, shape, model.dtype(), memory.device(),
                        std::make_shared<Tensor>(memory));
  };
  if (model.is_contiguous()) return wrap(model.shape());
  const auto step = [&](int axis) { return model.shape()[axis] > 1 ? model.strides()[axis] : 0; };
  std::vector<int> outermost_first(model.rank());
  std::iota(outermost_first.begin(), outermost_first.end(), 0);
  std::ranges::stable_sort(outermost_first, std::greater{}, step);
  Shape block;
  Shape places = model.shape();
  int64_t outer_step = 0;
  for (const int axis : outermost_first) {
    const int64_t own_step = std::max<int64_t>(step(axis), 1);
    places[axis] = block.rank();
    block.push_back(outer_step == 0 ? model.shape()[axis] : outer_step / own_step);
    outer_step = own_step;
  }
  Tensor view = wrap(block).permute(places);
  for (int axis = 0; axis < model.rank(); ++axis) {
    require(step(axis) == 0 || view.strides()[axis] == step(axis), "cannot move {} with the strides {}", model,
            model.strides());
    view = view.slice(axis, 0, step(axis) == 0 ? 1 : model.shape()[axis]);
  }
  return view.broadcast_to(model.shape());
}

void copy_in_order_of(const Stream& stream, const Tensor& destination, const Tensor& source) {
  if (source.bytes() == 0) return;
  CopyDirection direction = destination.device().is_cpu() ? CopyDirection::to_host : CopyDirection::to_device;
  driver_of(stream.device().kind).copy(destination.address(), source.address(), source.bytes(), direction, stream);
}

}  // namespace

void Relocation::relocate(std::vector<Operand> operands, Device target) {
  std::erase_if(operands, [](const Operand& operand) { return !*operand.tensor; });
  const auto start = [](const Operand& operand) { return operand.tensor->data<std::byte>(); };
  std::ranges::sort(operands, {}, start);
  for (auto first = operands.begin(); first != operands.end();) {
    std::byte* begin = start(*first);
    std::byte* end = begin;
    bool written = false;
    auto last = first;
    for (; last != operands.end() && (last == first || start(*last) < end); ++last) {
      end = std::max(end, start(*last) + spanned_bytes(*last->tensor));
      written |= last->written;
    }
    const Tensor original = bytes_at(begin, end - begin, *first->tensor);
    const Tensor copy = Tensor::empty(original.shape(), uint8, target);
    copy_in_order_of(stream_, copy, original);
    if (written) originals_and_copies_.emplace_back(original, copy);
    for (; first != last; ++first) *first->tensor = view_like(*first->tensor, copy, start(*first) - begin);
  }
}

void Relocation::write_back() const {
  for (const auto& [original, copy] : originals_and_copies_) copy_in_order_of(stream_, original, copy);
}

}  // namespace paddle_dp::detail
