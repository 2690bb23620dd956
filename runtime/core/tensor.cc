// Creating tensors and viewing them. Nothing here reads an element.
#include <numeric>

#include <paddle_dp/tensor.h>

#include "runtime/base/check.h"
#include "runtime/capture/observer.h"
#include "runtime/capture/recorder.h"
#include "runtime/core/axis.h"
#include "runtime/core/format.h"
#include "runtime/core/tensor_storage.h"

namespace paddle_dp {

namespace {

Shape row_major_strides(const Shape& shape) {
  constexpr int64_t most_elements = int64_t{1} << 56;
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    require(shape[axis] >= 0 && !__builtin_mul_overflow(stride, std::max<int64_t>(shape[axis], 1), &stride) &&
                stride <= most_elements,
            "no tensor can have the shape {}", shape);
  }
  return strides;
}

}  // namespace

Tensor Tensor::wrap(void* memory, const Shape& shape, DType dtype, Device device, std::shared_ptr<void> owner) {
  Tensor tensor;
  tensor.strides_ = row_major_strides(shape);
  tensor.storage_ = std::make_shared<Storage>();
  tensor.storage_->owner = std::move(owner);
  tensor.address_ = memory;
  tensor.shape_ = shape;
  tensor.dtype_ = dtype;
  tensor.device_ = device;
  if (capture::Recorder* recorder = capture::Recorder::current()) recorder->note_new(tensor);
  return tensor;
}

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  Tensor tensor = wrap(nullptr, shape, dtype, device);
  CachingAllocator& allocator = CachingAllocator::of(device);
  tensor.storage_->block = allocator.allocate(tensor.bytes());
  tensor.storage_->allocator = &allocator;
  tensor.address_ = tensor.storage_->block.memory;
  return tensor;
}

Tensor Tensor::empty_like(const Tensor& model, DType dtype) {
  Tensor tensor = empty(model.shape_, dtype, model.device_);
  const bool repeats = std::count(model.strides_.begin(), model.strides_.end(), 0) > 0;
  if (model.is_contiguous() || repeats) return tensor;

  std::array<int, Shape::max_rank> innermost_first{};
  const auto last = innermost_first.begin() + model.rank();
  std::iota(innermost_first.begin(), last, 0);
  std::stable_sort(innermost_first.begin(), last, [&](int a, int b) { return model.strides_[a] < model.strides_[b]; });
  int64_t stride = 1;
  for (const int axis : std::span(innermost_first.begin(), last)) {
    tensor.strides_[axis] = stride;
    stride *= model.shape_[axis];
  }
  return tensor;
}

bool Tensor::is_contiguous() const {
  int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return numel() == 0;
    expected *= shape_[axis];
  }
  return true;
}

void Tensor::require_host_array(DType wanted) const {
  require(storage_ && dtype_ == wanted && device_.is_cpu() && is_contiguous(),
          "values: needs a contiguous {} tensor on the cpu, not {} with strides {}; to_vector converts", wanted, *this,
          strides_);
}

Tensor Tensor::reshape(const Shape& shape) const {
  if (capture::Observer* observer = capture::Observer::current()) return observer->reshape(*this, shape);
  Shape resolved = shape;
  if (const auto* rest = std::find(shape.begin(), shape.end(), -1); rest != shape.end() && shape.numel() < 0) {
    resolved[static_cast<int>(rest - shape.begin())] = numel() / -shape.numel();
  }
  if (resolved == shape_) return *this;
  const bool has_sizes = std::all_of(resolved.begin(), resolved.end(), [](int64_t size) { return size >= 0; });
  const Shape strides = has_sizes ? row_major_strides(resolved) : Shape{};
  require(has_sizes && resolved.numel() == numel(), "reshape: {} does not fit the shape {}", *this, shape);
  Tensor view = contiguous();
  view.shape_ = resolved;
  view.strides_ = strides;
  return view;
}

Tensor Tensor::slice(int axis, int64_t start, int64_t length, int64_t step) const {
  if (capture::Observer* observer = capture::Observer::current())
    return observer->slice(*this, axis, start, length, step);
  axis = axis_of("slice", *this, axis);
  const int64_t first = start < 0 ? start + shape_[axis] : start;
  const int64_t left = first < 0 ? -1 : shape_[axis] - first;
  require(step > 0, "slice: the step must be positive, not {}, for {}", step, *this);
  require(left >= 0 && length >= 0 && length <= (left == 0 ? 0 : (left - 1) / step + 1),
          "slice: {} entries from {} on{} do not fit axis {} of {}", length, start, step == 1 ? "" : ", at that step,",
          axis, *this);
  Tensor view = *this;
  view.shape_[axis] = length;
  if (length > 1) view.strides_[axis] *= step;
  if (view.numel() > 0) view.address_ = static_cast<std::byte*>(address_) + first * strides_[axis] * size_of(dtype_);
  return view;
}

Tensor Tensor::operator[](int64_t index) const {
  require(rank() > 0 && index >= -shape_[0] && index < shape_[0], "operator[]: {} has no entry {}", *this, index);
  Tensor view = slice(0, index, 1);
  if (capture::Observer::current() != nullptr) return view.reshape(Shape(std::span(shape_.begin() + 1, shape_.end())));
  view.shape_.erase(0);
  view.strides_.erase(0);
  return view;
}

Tensor Tensor::permute(const Shape& order) const {
  if (capture::Observer* observer = capture::Observer::current()) return observer->permute(*this, order);
  require(order.rank() == rank(), "permute: the order {} does not name each axis of {} once", order, *this);
  Tensor view = *this;
  unsigned seen = 0;
  for (int axis = 0; axis < rank(); ++axis) {
    const int from = axis_of("permute", *this, order[axis]);
    require((seen >> from & 1U) == 0, "permute: the order {} names axis {} of {} twice", order, from, *this);
    seen |= 1U << from;
    view.shape_[axis] = shape_[from];
    view.strides_[axis] = strides_[from];
  }
  return view;
}

Tensor Tensor::transpose(int first_axis, int second_axis) const {
  const int first = axis_of("transpose", *this, first_axis);
  const int second = axis_of("transpose", *this, second_axis);
  if (capture::Observer::current() != nullptr) {
    Shape order;
    for (int axis = 0; axis < rank(); ++axis) order.push_back(axis);
    return permute(order.with(first, second).with(second, first));
  }
  Tensor view = *this;
  std::swap(view.shape_[first], view.shape_[second]);
  std::swap(view.strides_[first], view.strides_[second]);
  return view;
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  if (capture::Observer* observer = capture::Observer::current()) return observer->broadcast_to(*this, shape);
  if (shape == shape_) return *this;
  const int added = shape.rank() - rank();
  require(added >= 0, "broadcast_to: {} cannot be broadcast to the shape {}", *this, shape);
  Tensor view = *this;
  view.shape_ = view.strides_ = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t own_size = axis < added ? 1 : shape_[axis - added];
    require(shape[axis] >= 0 && (own_size == 1 || own_size == shape[axis]),
            "broadcast_to: {} cannot be broadcast to the shape {}", *this, shape);
    view.strides_[axis] = axis >= added && own_size == shape[axis] ? strides_[axis - added] : 0;
  }
  return view;
}

uint64_t Tensor::version() const { return storage_ ? storage_->version.load(std::memory_order_relaxed) : 0; }

void Tensor::mark_changed() const {
  if (storage_) storage_->version.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace paddle_dp
