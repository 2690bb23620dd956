// Filling, converting and moving the elements of tensors.
#include <paddle_dp/tensor.h>

#include "runtime/base/check.h"
#include "runtime/core/device_driver.h"
#include "runtime/core/format.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

// Both are contiguous, and alike in shape and type.
void copy_bytes(const Tensor& destination, const Tensor& source) {
  const Device from = source.device();
  const Device to = destination.device();
  if (from != to && !from.is_cpu() && !to.is_cpu()) return copy_bytes(destination, source.to(cpu));
  const Device card = to.is_cpu() ? from : to;
  CopyDirection direction = CopyDirection::within_device;
  if (from != to) direction = to.is_cpu() ? CopyDirection::to_host : CopyDirection::to_device;
  driver_of(card.kind).copy(destination.address(), source.address(), source.bytes(), direction, Stream::compute(card));
  destination.mark_changed();
}

}  // namespace

void Tensor::copy_from(const Tensor& source) const {
  require(*this && source, "copy_from: cannot copy {} into {}", source, *this);
  const Tensor repeated = source.broadcast_to(shape_);
  if (numel() == 0) return;
  if (source.dtype_ == dtype_ && is_contiguous() && repeated.is_contiguous()) return copy_bytes(*this, repeated);
  launch(Map<fn::Identity>{{}, {source.to(device_).broadcast_to(shape_)}, *this});
}

void Tensor::fill(double value) const { launch(Map<fn::Constant>{{value}, {}, *this}); }

Tensor Tensor::full(const Shape& shape, double value, DType dtype, Device device) {
  Tensor tensor = empty(shape, dtype, device);
  tensor.fill(value);
  return tensor;
}

Tensor Tensor::clone() const {
  Tensor copy = empty(shape_, dtype_, device_);
  copy.copy_from(*this);
  return copy;
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::to(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor converted = empty_like(*this, dtype);
  converted.copy_from(*this);
  return converted;
}

Tensor Tensor::to(Device device) const {
  if (device == device_) return *this;
  Tensor moved = empty(shape_, dtype_, device);
  moved.copy_from(contiguous());
  return moved;
}

double Tensor::item() const {
  require(*this && numel() == 1, "item: needs a tensor of one element, not {}", *this);
  return to_vector<double>()[0];
}

}  // namespace paddle_dp
