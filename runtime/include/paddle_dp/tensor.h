#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <paddle_dp/device.h>
#include <paddle_dp/dtype.h>
#include <paddle_dp/error.h>
#include <paddle_dp/scalar.h>
#include <paddle_dp/shape.h>

namespace paddle_dp {

class Tensor;

namespace detail {
/// The threads that are recording a step for replay. While there is none, nothing else need be asked.
extern std::atomic<int> recording_threads;
[[gnu::cold]] void note_host_access(const Tensor& tensor);
[[gnu::cold]] void* address_of_lazy(const Tensor& tensor);
}  // namespace detail

/// A cheap handle to a strided array on one device. Copies and views share the memory, which lives as long as any of
/// them, and `const` protects the handle, not the elements. Handles may be copied and dropped on any thread.
class Tensor {
 public:
  /// Holds nothing, and converts to false.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Makes this handle refer to other memory. To write into a view such as `x[0]`, use `copy_from`.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  ~Tensor() = default;

  static Tensor empty(const Shape& shape, DType dtype = float32, Device device = cpu);
  /// Uninitialised, with the shape and device of `model` and its order of axes in memory.
  static Tensor empty_like(const Tensor& model, DType dtype);
  static Tensor empty_like(const Tensor& model) { return empty_like(model, model.dtype()); }
  /// Throws if an integer type does not hold `value`.
  static Tensor full(const Shape& shape, Scalar value, DType dtype = float32, Device device = cpu);
  static Tensor zeros(const Shape& shape, DType dtype = float32, Device device = cpu) {
    return full(shape, 0, dtype, device);
  }
  static Tensor ones(const Shape& shape, DType dtype = float32, Device device = cpu) {
    return full(shape, 1, dtype, device);
  }

  /// A CPU tensor that holds a copy of `values`, in row-major order.
  template <class T>
  static Tensor from(const std::vector<T>& values, const Shape& shape) {
    const Tensor flat = empty({std::ssize(values)}, dtype_of<T>());
    std::copy(values.begin(), values.end(), flat.data<T>());
    return flat.reshape(shape);
  }
  template <class T>
  static Tensor from(const std::vector<T>& values) {
    return from(values, {std::ssize(values)});
  }

  /// A view of row-major memory that the caller owns. `owner`, if given, is held until the last view is gone.
  static Tensor wrap(void* memory, const Shape& shape, DType dtype, Device device = cpu,
                     std::shared_ptr<void> owner = nullptr);
  template <class T>
  static Tensor wrap(std::span<T> values) {
    return wrap(values.data(), {std::ssize(values)}, dtype_of<T>());
  }

  explicit operator bool() const { return storage_ != nullptr; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }
  /// In elements.
  const Shape& strides() const { return strides_; }
  int rank() const { return shape_.rank(); }
  /// `axis` may count from the end.
  int64_t size(int axis) const { return shape_[shape_.axis(axis)]; }
  int64_t numel() const { return shape_.numel(); }
  int64_t bytes() const { return numel() * size_of(dtype_); }
  /// Whether the elements lie in row-major order, without gaps.
  bool is_contiguous() const;
  /// Whether the elements are fetched when they are used, as those of deferred or sharded weights are.
  bool is_lazy() const { return is_lazy_; }

  /// The first element's address on its device.
  void* address() const { return is_lazy_ ? detail::address_of_lazy(*this) : address_; }
  /// The elements of a contiguous CPU tensor of type `T`; throws for any other.
  template <class T>
  std::span<T> values() const {
    require_host_array(dtype_of<T>());
    return {data<T>(), static_cast<size_t>(numel())};
  }
  /// The first element's address, unchecked: for kernels.
  template <class T>
  T* data() const {
    if (detail::recording_threads.load(std::memory_order_relaxed) != 0) detail::note_host_access(*this);
    return static_cast<T*>(address());
  }

  /// Copies to the host, converted to `T`, in row-major order.
  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> result(numel());
    wrap(result.data(), shape_, dtype_of<T>()).copy_from(*this);
    return result;
  }
  /// The only element. For an integer beyond 2^53, which a double rounds, use `to_vector<int64_t>`.
  double item() const;
  /// The tensor itself, so that generic code reads a `Tensor` and a `Variable` alike.
  const Tensor& value() const { return *this; }

  /// A view if the tensor is contiguous or keeps its shape, and a copy otherwise. One size may be -1, for "the rest".
  Tensor reshape(const Shape& shape) const;
  /// A view of `length` entries of `axis`, `step` apart. A negative `start` counts from the end.
  Tensor slice(int axis, int64_t start, int64_t length, int64_t step = 1) const;
  /// A view of one entry of the first axis, without that axis. A negative `index` counts from the end.
  Tensor operator[](int64_t index) const;
  Tensor operator[](std::floating_point auto index) const = delete;
  /// A view whose axis `i` is this tensor's axis `order[i]`.
  Tensor permute(const Shape& order) const;
  Tensor transpose(int first_axis, int second_axis) const;
  /// A view that repeats the elements along new leading axes and axes of size 1.
  Tensor broadcast_to(const Shape& shape) const;

  /// These return the tensor itself when it already is as asked.
  Tensor contiguous() const;
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;

  /// A contiguous copy.
  Tensor clone() const;
  /// Overwrites the elements with `source`, which is broadcast, converted and moved between devices as needed.
  /// The two may overlap. A broadcast view, whose elements share memory, cannot be written.
  void copy_from(const Tensor& source) const;
  void fill(Scalar value) const;

  /// Counts the writes to this memory through any view; autograd uses it to notice that a saved value has changed.
  uint64_t version() const;
  /// Kernels and collectives do this for what they write. Call it after writing through `values()`.
  void mark_changed() const;

 private:
  friend struct TensorAccess;
  struct Storage;
  void require_host_array(DType wanted) const;

  std::shared_ptr<Storage> storage_;
  void* address_ = nullptr;
  Shape shape_;
  Shape strides_;
  DType dtype_ = float32;
  bool is_lazy_ = false;
  Device device_;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

/// Type, shape and device, such as "float32[2, 3] on cpu".
std::string to_string(const Tensor& tensor);

/// Prints that description and the values; a long axis is cut to its first and last few.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace paddle_dp
