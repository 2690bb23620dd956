#pragma once

#include <Python.h>

#include <memory>
#include <span>

#include <paddle_dp/c_api.h>

// The module `paddle_dp._native`: the C API as Python functions, which _native.pyi lists. It keeps to Python's stable
// ABI, so one wheel serves every version. Communicators and started calls are capsules.
namespace paddle_dp::python {

struct Release {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

template <class Call>
auto without_gil(const Call& call) {
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> released(PyEval_SaveThread(), PyEval_RestoreThread);
  return call();
}

/// Returns false, with Python's exception set, if `status` is a failure or a signal handler has raised meanwhile.
bool succeeded(int status);

/// A converter for `PyArg_ParseTuple`, to a `PaddleDpCommunicator*`.
int to_communicator(PyObject* capsule, void* result);

std::span<PyMethodDef> communicator_functions();
std::span<PyMethodDef> collective_functions();
std::span<PyMethodDef> work_functions();

}  // namespace paddle_dp::python
