// Filling, converting and moving the elements of tensors.
#include <paddle_dp/tensor.h>

#include "runtime/base/check.h"
#include "runtime/capture/observer.h"
#include "runtime/capture/recorder.h"
#include "runtime/core/device_driver.h"
#include "runtime/core/format.h"
#include "runtime/core/lazy_tensor.h"
#include "runtime/core/strides.h"
#include "runtime/kernels/map.h"

namespace paddle_dp {
namespace {

// Both are contiguous, and alike in shape and type.
void copy_bytes(const Tensor& destination, const Tensor& source) {
  const Device from = source.device();
  const Device to = destination.device();
  if (from != to && !from.is_cpu() && !to.is_cpu()) return copy_bytes(destination, source.to(cpu));
  if (capture::Recorder* recorder = capture::Recorder::current()) return recorder->copy(destination, source);
  const Device card = to.is_cpu() ? from : to;
  CopyDirection direction = CopyDirection::within_device;
  if (from != to) direction = to.is_cpu() ? CopyDirection::to_host : CopyDirection::to_device;
  driver_of(card.kind).copy(destination.address(), source.address(), source.bytes(), direction, Stream::compute(card));
  destination.mark_changed();
}

// Whether the stretches of memory between each one's first and last element meet. Neither is empty.
bool may_overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) { return reinterpret_cast<uintptr_t>(tensor.address()); };
  const auto end = [&](const Tensor& tensor) {
    return start(tensor) + spanned_elements(tensor) * size_of(tensor.dtype());
  };
  return a.device() == b.device() && start(a) < end(b) && start(b) < end(a);
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return from.rank() <= to.rank() && std::equal(from.begin(), from.end(), to.end() - from.rank(),
                                                [](int64_t own, int64_t wanted) { return own == 1 || own == wanted; });
}

}  // namespace

void Tensor::copy_from(const Tensor& source) const {
  if (capture::Observer* observer = capture::Observer::current()) return observer->copy(*this, source);
  require(*this && source && broadcasts_to(source.shape_, shape_), "copy_from: cannot copy {} into {}", source, *this);
  const Tensor repeated = source.broadcast_to(shape_);
  if (numel() == 0) return;
  require(!repeats_elements(*this), "copy_from: {} is a broadcast view, whose elements share memory; clone it first",
          *this);
  if (is_lazy_ && place_of(source) == place_of(*this) && repeated.strides_ == strides_) return mark_changed();
  if (spans_its_source(*this) && source_of(*this)->overwrite(repeated)) return mark_changed();
  if (is_lazy_ || source.is_lazy_) return with_memory(*this, LazyUse::write).copy_from(with_memory(source));
  if (may_overlap(*this, source)) {
    const bool is_same_view = source.address_ == address_ && source.dtype_ == dtype_ && repeated.strides_ == strides_;
    return is_same_view ? mark_changed() : copy_from(source.clone());
  }
  if (source.dtype_ == dtype_ && is_contiguous() && repeated.is_contiguous()) return copy_bytes(*this, repeated);
  launch(Map<fn::Identity>{{}, {source.to(device_).broadcast_to(shape_)}, *this});
}

void Tensor::fill(Scalar value) const {
  require(value.fits(dtype_), "fill: {} cannot hold {}", *this, value);
  launch(Map<fn::Constant>{{value.real(), value.whole().value_or(0)}, {}, *this});
}

Tensor Tensor::full(const Shape& shape, Scalar value, DType dtype, Device device) {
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
