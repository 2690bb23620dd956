#pragma once

#include <vector>

#include "bindings/python/native/native.h"

namespace paddle_dp::python {

/// A `DLTensor` of a Python object, whose memory it holds. It needs the GIL to be made and destroyed.
class Array {
 public:
  Array() = default;
  Array(const Array&) = delete;
  Array& operator=(const Array&) = delete;
  ~Array() { PyBuffer_Release(&buffer_); }

  /// Converters for `PyArg_ParseTuple`. They take a DLPack capsule, an object with a buffer, or None.
  static int to_read(PyObject* object, void* array) { return static_cast<Array*>(array)->take(object, false) ? 1 : 0; }
  static int to_write(PyObject* object, void* array) { return static_cast<Array*>(array)->take(object, true) ? 1 : 0; }

  /// Null for None.
  const DLTensor* get() const { return tensor_; }

 private:
  bool take(PyObject* object, bool is_written);

  const DLTensor* tensor_ = nullptr;
  Reference capsule_;
  Py_buffer buffer_{};
  DLTensor of_buffer_{};
  std::vector<int64_t> strides_;
};

/// (a DLPack capsule that owns `tensor`, its first element's address, the size of its axis 0)
PyObject* hand_to_python(DLManagedTensor* tensor);

}  // namespace paddle_dp::python
