#include "bindings/python/native/array.h"

#include <optional>
#include <string_view>

namespace paddle_dp::python {
namespace {

constexpr const char* dlpack_name = "dltensor";

// Of a buffer's format, in the notation of Python's module `struct`.
std::optional<uint8_t> type_code_of(std::string_view format) {
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  if (format == "Zf" || format == "Zd") return kDLComplex;
  const auto is_among = [&](std::string_view letters) {
    return format.size() == 1 && letters.find(format[0]) != std::string_view::npos;
  };
  if (is_among("efd")) return kDLFloat;
  if (is_among("bhilq")) return kDLInt;
  if (is_among("BHILQ")) return kDLUInt;
  if (is_among("?")) return PADDLE_DP_DL_BOOL;
  return std::nullopt;
}

}  // namespace

bool Array::take(PyObject* object, bool is_written) {
  if (object == Py_None) return true;
  if (PyCapsule_CheckExact(object)) {
    capsule_.reset(Py_NewRef(object));
    tensor_ = static_cast<DLTensor*>(PyCapsule_GetPointer(object, dlpack_name));
    return tensor_ != nullptr;
  }
  if (PyObject_GetBuffer(object, &buffer_, is_written ? PyBUF_RECORDS : PyBUF_RECORDS_RO) != 0) return false;
  const std::optional<uint8_t> code = type_code_of(buffer_.format);
  if (!code) {
    PyErr_Format(
        PyExc_ValueError,
        "an array of the format '%s' is not supported: it needs numbers or bools, in this machine's byte order",
        buffer_.format);
    return false;
  }
  for (int axis = 0; buffer_.strides != nullptr && axis < buffer_.ndim; ++axis) {
    strides_.push_back(buffer_.strides[axis] / buffer_.itemsize);
    if (buffer_.strides[axis] % buffer_.itemsize == 0) continue;
    PyErr_SetString(PyExc_ValueError, "an array's strides are no multiples of its elements' size; pass a copy");
    return false;
  }
  of_buffer_ = {.data = buffer_.buf,
                .device = {kDLCPU, 0},
                .ndim = buffer_.ndim,
                .dtype = {*code, static_cast<uint8_t>(buffer_.itemsize * 8), 1},
                .shape = buffer_.shape,
                .strides = strides_.empty() ? nullptr : strides_.data()};
  tensor_ = &of_buffer_;
  return true;
}

PyObject* hand_to_python(DLManagedTensor* tensor) {
  // Whoever takes the tensor over renames the capsule.
  PyObject* capsule = PyCapsule_New(tensor, dlpack_name, [](PyObject* self) {
    if (PyCapsule_IsValid(self, dlpack_name) == 0) return;
    auto* unused = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(self, dlpack_name));
    unused->deleter(unused);
  });
  const DLTensor& view = tensor->dl_tensor;
  return Py_BuildValue("NNL", capsule, PyLong_FromVoidPtr(view.data), static_cast<long long>(view.shape[0]));
}

}  // namespace paddle_dp::python
