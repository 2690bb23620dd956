#include "runtime/core/half_copy.h"

#include <mutex>

#include "runtime/capture/recorder.h"
#include "runtime/core/strides.h"
#include "runtime/core/tensor_storage.h"

namespace paddle_dp {

struct HalfCopy {
  HalfCopy(void* its_first, int64_t its_length) : first(its_first), length(its_length) {}

  void* const first;  // The weight's.
  const int64_t length;
  std::mutex mutex;
  Tensor values;
  std::optional<uint64_t> version;  // That of the weight when `values` was last made equal to it.
};

namespace {

HalfCopy* copy_kept_by(const Tensor& tensor) {
  return tensor && tensor.dtype() == float32 ? TensorAccess::storage(tensor)->half_copy.get() : nullptr;
}

void bring_up_to_date(std::span<const Tensor> weight_and_copy) {
  const Tensor& weight = weight_and_copy[0];
  HalfCopy& copy = *copy_kept_by(weight);
  const std::scoped_lock lock(copy.mutex);
  if (copy.version == weight.version()) return;
  copy.values.copy_from(weight);
  copy.version = weight.version();
}

}  // namespace

void keep_half_copy(const Tensor& weight) {
  TensorAccess::Storage& storage = *TensorAccess::storage(weight);
  if (weight.is_lazy()) return;
  if (weight.device().is_cpu() || weight.dtype() != float32 || !weight.is_contiguous() || storage.half_copy) return;
  storage.half_copy = std::make_shared<HalfCopy>(weight.address(), weight.numel());
}

Tensor half_copy_of(const Tensor& view, DType half) {
  HalfCopy* copy = copy_kept_by(view);
  if (copy == nullptr || view.numel() == 0) return {};
  ViewLayout layout = TensorAccess::layout(view, copy->first);
  const int64_t first = layout.offset / size_of(float32);
  if (first < 0 || first + spanned_elements(view) > copy->length) return {};

  Tensor values;
  {
    const std::scoped_lock lock(copy->mutex);
    const capture::Recorder::Pause outlives_the_step;
    if (!copy->values || copy->values.dtype() != half) {
      copy->values = Tensor::empty({copy->length}, half, view.device());
      copy->version.reset();
    }
    values = copy->values;
  }
  capture::refresh(TensorAccess::view(view, {-layout.offset, {copy->length}, {1}, float32}), values, bring_up_to_date);
  layout.offset = first * size_of(half);
  layout.dtype = half;
  return TensorAccess::view(values, layout);
}

Tensor current_half_copy(const Tensor& weight) {
  HalfCopy* copy = copy_kept_by(weight);
  if (copy == nullptr || weight.address() != copy->first || weight.numel() != copy->length) return {};
  const std::scoped_lock lock(copy->mutex);
  return copy->version == weight.version() ? copy->values : Tensor{};
}

void note_half_copy_updated(const Tensor& weight) {
  HalfCopy& copy = *copy_kept_by(weight);
  const std::scoped_lock lock(copy.mutex);
  copy.version = weight.version();
}

}  // namespace paddle_dp
