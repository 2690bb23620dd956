#include "runtime/core/deferred.h"

#include <mutex>

#include "runtime/capture/recorder.h"
#include "runtime/core/tensor_storage.h"

namespace paddle_dp {
namespace {

TensorRecipe recipe_in_type(const TensorRecipe& recipe, DType dtype) {
  return {[make = recipe.make, dtype](Range elements) { return make(elements).to(dtype); }, recipe.digest};
}

std::optional<TensorRecipe> recipe_of_any_view(const Tensor& view);

class Deferred final : public TensorSource {
 public:
  Deferred(int64_t length, DType dtype, Device device, const TensorRecipe& recipe)
      : length_(length), dtype_(dtype), device_(device), recipe_(recipe_in_type(recipe, dtype)) {}

  Tensor fetch(Range elements, LazyUse use, DType /*wanted*/) override {
    const std::scoped_lock lock(mutex_);
    if (recipe_ && use == LazyUse::peek) return recipe_->make(elements).to(device_);
    if (recipe_) {
      const capture::Recorder::Pause outlives_the_step;
      values_ = recipe_->make({0, length_}).to(device_);
      recipe_.reset();
    }
    return values_.slice(0, elements.first, elements.length);
  }

  bool overwrite(const Tensor& values) override {
    const std::optional<TensorRecipe> given = recipe_of_any_view(values);
    if (values.is_lazy() && !given) return false;  // They may be made from these.
    const std::scoped_lock lock(mutex_);
    if (!recipe_) return false;
    if (given) return recipe_ = recipe_in_type(*given, dtype_), true;
    const capture::Recorder::Pause outlives_the_step;
    values_ = Tensor::empty({length_}, dtype_, device_);
    recipe_.reset();
    return false;
  }

  bool saves_memory() const override { return false; }

  std::optional<TensorRecipe> recipe() const {
    const std::scoped_lock lock(mutex_);
    return recipe_;
  }

 private:
  const int64_t length_;
  const DType dtype_;
  const Device device_;
  mutable std::mutex mutex_;
  std::optional<TensorRecipe> recipe_;  // Empty once there are `values_`.
  Tensor values_;
};

std::optional<TensorRecipe> recipe_of_source(const Tensor& view) {
  const auto* source = dynamic_cast<const Deferred*>(source_of(view));
  return source != nullptr ? source->recipe() : std::nullopt;
}

// The view is taken of a copy, so that later writes to its own source do not show in the recipe.
std::optional<TensorRecipe> recipe_of_any_view(const Tensor& view) {
  std::optional<TensorRecipe> recipe = recipe_of_source(view);
  if (!recipe || spans_its_source(view)) return recipe;
  const TensorAccess::Storage& storage = *TensorAccess::storage(view);
  const Tensor copy = TensorAccess::view(deferred_tensor(storage.lazy_shape, view.dtype(), *recipe),
                                         TensorAccess::layout(view, storage.lazy_origin));
  return TensorRecipe{
      [copy](Range elements) { return peek(copy).reshape({copy.numel()}).slice(0, elements.first, elements.length); }};
}

}  // namespace

Tensor deferred_tensor(const Shape& shape, DType dtype, const TensorRecipe& recipe, Device device) {
  return lazy_tensor(shape, dtype, device, std::make_shared<Deferred>(shape.numel(), dtype, device, recipe));
}

std::optional<TensorRecipe> recipe_of(const Tensor& tensor) {
  return spans_its_source(tensor) ? recipe_of_source(tensor) : std::nullopt;
}

Tensor deferred_or_converted(const Tensor& tensor, DType dtype, Device device) {
  if (tensor.dtype() == dtype && tensor.device() == device) return tensor;
  const std::optional<TensorRecipe> recipe = recipe_of(tensor);
  return recipe ? deferred_tensor(tensor.shape(), dtype, *recipe, device) : tensor.to(dtype).to(device);
}

}  // namespace paddle_dp
