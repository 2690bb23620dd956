#pragma once

#include <atomic>
#include <utility>

#include <paddle_dp/tensor.h>

#include "runtime/core/allocator.h"

namespace paddle_dp {

struct HalfCopy;
class TensorSource;

/// The memory that a tensor and its views share.
struct Tensor::Storage {
  ~Storage() {
    if (allocator != nullptr) allocator->release(block);
  }

  CachingAllocator* allocator = nullptr;  ///< Null for wrapped memory.
  CachingAllocator::Block block;
  std::shared_ptr<void> owner;
  std::atomic<uint64_t> version = 0;
  std::shared_ptr<HalfCopy> half_copy;  ///< See half_copy.h.
  std::weak_ptr<void> origin;           ///< After `with_own_storage`: the storage that the memory belongs to.
  /// Of a lazy tensor, as it was made; see lazy_tensor.h.
  std::shared_ptr<TensorSource> source;
  const void* lazy_origin = nullptr;
  Shape lazy_shape;
};

/// Where a view lies in its memory.
struct ViewLayout {
  int64_t offset = 0;  ///< In bytes.
  Shape shape, strides;
  DType dtype = float32;
  bool operator==(const ViewLayout&) const = default;
};

/// The runtime's way into tensors.
struct TensorAccess {
  using Storage = Tensor::Storage;

  static const std::shared_ptr<Storage>& storage(const Tensor& tensor) { return tensor.storage_; }
  static void* place(const Tensor& tensor) { return tensor.address_; }
  static Tensor made_lazy(Tensor tensor, std::shared_ptr<TensorSource> source) {
    tensor.is_lazy_ = true;
    tensor.storage_->source = std::move(source);
    tensor.storage_->lazy_origin = tensor.address_;
    tensor.storage_->lazy_shape = tensor.shape_;
    return tensor;
  }
  static ViewLayout layout(const Tensor& tensor, const void* origin) {
    const int64_t offset = static_cast<std::byte*>(tensor.address_) - static_cast<const std::byte*>(origin);
    return {offset, tensor.shape_, tensor.strides_, tensor.dtype_};
  }
  /// A view of the memory of `origin`, with its offset counted from that tensor's first element. It is not checked.
  static Tensor view(Tensor origin, const ViewLayout& layout) {
    origin.address_ = static_cast<std::byte*>(origin.address_) + layout.offset;
    origin.shape_ = layout.shape;
    origin.strides_ = layout.strides;
    origin.dtype_ = layout.dtype;
    return origin;
  }
  /// The same memory, as a tensor that can be told from all other handles to it. It counts only its own writes.
  static Tensor with_own_storage(Tensor tensor) {
    const auto own = std::make_shared<Storage>();
    own->origin = memory_of(tensor);
    own->source = tensor.storage_->source;
    own->lazy_origin = tensor.storage_->lazy_origin;
    own->lazy_shape = tensor.storage_->lazy_shape;
    own->owner = std::exchange(tensor.storage_, own);
    return tensor;
  }
  /// The same for a tensor, its views, and their handles from `with_own_storage`.
  static std::weak_ptr<void> memory_of(const Tensor& tensor) {
    return tensor && !tensor.storage_->origin.expired() ? tensor.storage_->origin : tensor.storage_;
  }
  /// A handle that does not keep the memory alive. It may be used only while another does.
  static Tensor borrow(Tensor tensor) {
    tensor.storage_ = std::shared_ptr<Storage>(std::shared_ptr<void>(), tensor.storage_.get());
    return tensor;
  }
  /// Makes such a handle an ordinary one again. `owner` is its storage.
  static Tensor owning(Tensor borrowed, const std::shared_ptr<void>& owner) {
    borrowed.storage_ = std::static_pointer_cast<Storage>(owner);
    return borrowed;
  }
};

}  // namespace paddle_dp
