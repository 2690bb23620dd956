#include "runtime/core/lazy_tensor.h"

#include "runtime/base/check.h"
#include "runtime/capture/recorder.h"
#include "runtime/core/format.h"
#include "runtime/core/strides.h"
#include "runtime/core/tensor_storage.h"

namespace paddle_dp {
namespace {

// Each lazy tensor gets addresses of its own, which no processor maps. Views then work as usual, overlaps show, and a
// stray access faults. Only the low bits count up, as the ranges of tensors that are long gone may be used again.
void* unmapped_addresses(int64_t bytes) {
  constexpr uint64_t first = uint64_t{1} << 62U, alignment = 256;
  static std::atomic<uint64_t> taken = 0;
  const uint64_t offset = taken.fetch_add((bytes / alignment + 1) * alignment, std::memory_order_relaxed);
  return reinterpret_cast<void*>(first + offset % (first / 2));  // NOLINT(performance-no-int-to-ptr)
}

Range span_in_source(const Tensor& view) {
  const int64_t offset = TensorAccess::layout(view, TensorAccess::storage(view)->lazy_origin).offset;
  return {offset / size_of(view.dtype()), spanned_elements(view)};
}

Tensor laid_out_as(const Tensor& model, const Tensor& span) {
  return TensorAccess::view(span, {0, model.shape(), model.strides(), span.dtype()});
}

class Conversion final : public TensorSource {
 public:
  Conversion(Tensor span, DType dtype) : original_(std::move(span)), version_(original_.version()), dtype_(dtype) {}

  Tensor fetch(Range elements, LazyUse use, DType wanted) override {
    require(use != LazyUse::write, "a converted copy of {} cannot be written", original_);
    require(original_.version() == version_, "a weight, {}, has been changed since the forward pass", original_);
    if (use == LazyUse::address && !kept_) kept_ = original_.to(dtype_);
    Tensor part = (kept_ ? kept_ : original_).slice(0, elements.first, elements.length);
    return part.is_lazy() ? source_of(part)->fetch(span_in_source(part), use, wanted) : part;
  }

 private:
  Tensor original_, kept_;
  uint64_t version_;
  DType dtype_;
};

}  // namespace

Tensor lazy_tensor(const Shape& shape, DType dtype, Device device, std::shared_ptr<TensorSource> source) {
  const capture::Recorder::Pause is_never_an_operand;
  const int64_t bytes = Tensor::wrap(nullptr, shape, dtype).bytes();
  return TensorAccess::made_lazy(Tensor::wrap(unmapped_addresses(bytes), shape, dtype, device), std::move(source));
}

TensorSource* source_of(const Tensor& tensor) {
  return tensor.is_lazy() ? TensorAccess::storage(tensor)->source.get() : nullptr;
}

bool spans_its_source(const Tensor& tensor) {
  return tensor.is_lazy() && tensor.is_contiguous() && tensor.shape() == TensorAccess::storage(tensor)->lazy_shape;
}

Tensor with_memory(const Tensor& tensor, LazyUse use) {
  if (!tensor.is_lazy()) return tensor;
  if (tensor.numel() == 0) return Tensor::empty(tensor.shape(), tensor.dtype(), tensor.device());
  if (use == LazyUse::write) tensor.mark_changed();
  return laid_out_as(tensor, source_of(tensor)->fetch(span_in_source(tensor), use, tensor.dtype()).to(tensor.dtype()));
}

void* detail::address_of_lazy(const Tensor& tensor) { return with_memory(tensor, LazyUse::address).address(); }

const std::byte* place_of(const Tensor& tensor) { return static_cast<const std::byte*>(TensorAccess::place(tensor)); }

Tensor converted_on_use(const Tensor& tensor, DType dtype) {
  if (tensor.dtype() == dtype) return tensor;
  const Shape span{spanned_elements(tensor)};
  const auto source = std::make_shared<Conversion>(TensorAccess::view(tensor, {0, span, {1}, tensor.dtype()}), dtype);
  return laid_out_as(tensor, lazy_tensor(span, dtype, tensor.device(), source));
}

}  // namespace paddle_dp
