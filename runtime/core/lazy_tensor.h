#pragma once

#include <paddle_dp/tensor.h>

#include "runtime/base/range.h"

// A lazy tensor has no memory of its own. It is viewed, saved for backward and passed around like any other, and
// whatever touches its elements first asks its source for them: `launch`, `copy_from`, `data` and `address`. So weights
// that are still in a file, or on other ranks, need nothing of the ops or the model.
namespace paddle_dp {

enum class LazyUse : uint8_t {
  read,     ///< A kernel reads the values, and may well come back.
  peek,     ///< They are read once, as for a checksum. The source need not keep them.
  write,    ///< A kernel changes them.
  address,  ///< The program gets a pointer, which must stay valid.
};

class TensorSource {
 public:
  virtual ~TensorSource() = default;

  /// Those of the elements, as a vector on the tensor's device. Unless they are only read, it has the tensor's type.
  /// Otherwise it may have any, and the caller converts it to `wanted`.
  virtual Tensor fetch(Range elements, LazyUse use, DType wanted) = 0;
  /// Replaces all the elements by `values`, which have the tensor's shape. If it returns false, they are written
  /// through `fetch`.
  virtual bool overwrite(const Tensor& /*values*/) { return false; }
  /// Whether a whole copy that outlives an op would undo what the source is there for.
  virtual bool saves_memory() const { return true; }
};

/// A contiguous tensor whose elements come from `source`.
Tensor lazy_tensor(const Shape& shape, DType dtype, Device device, std::shared_ptr<TensorSource> source);

/// Null for an ordinary tensor.
TensorSource* source_of(const Tensor& tensor);

/// Whether a lazy tensor is all of its source's elements, in their order.
bool spans_its_source(const Tensor& tensor);

/// An ordinary tensor with the same values and strides: `tensor` itself, unless that is lazy.
Tensor with_memory(const Tensor& tensor, LazyUse use = LazyUse::read);
inline Tensor peek(const Tensor& tensor) { return with_memory(tensor, LazyUse::peek); }

/// Tells tensors apart as `address` does, but fetches nothing. That of a lazy tensor must not be read.
const std::byte* place_of(const Tensor& tensor);

/// `tensor` in another type, converted anew for each kernel that reads it. Using it throws once `tensor` has changed.
Tensor converted_on_use(const Tensor& tensor, DType dtype);

}  // namespace paddle_dp
