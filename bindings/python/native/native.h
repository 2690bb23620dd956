#pragma once

#include <Python.h>
#include <cxxabi.h>
#include <unistd.h>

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

/// An interpreter that is ending ends any other thread that asks for the GIL, by an unwinding that must not pass the
/// library's frames. Such a thread sleeps here instead, until the process is gone.
template <class Take>
auto take_gil(const Take& take) noexcept try {
  return take();
} catch (abi::__forced_unwind&) {
  for (;;) pause();
}

template <class Call>
auto without_gil(const Call& call) {
  const auto restore = [](PyThreadState* state) { take_gil([&] { PyEval_RestoreThread(state); }); };
  const std::unique_ptr<PyThreadState, decltype(restore)> released(PyEval_SaveThread());
  return call();
}

/// On any thread.
template <class Call>
void with_gil(const Call& call) {
  take_gil([&] {
    const PyGILState_STATE state = PyGILState_Ensure();
    call();  // Python code may give the GIL up and ask for it again.
    PyGILState_Release(state);
  });
}

/// Returns false, with Python's exception set, if `status` is a failure or a signal handler has raised meanwhile.
bool succeeded(int status);

/// A converter for `PyArg_ParseTuple`, to a `PaddleDpCommunicator*`.
int to_communicator(PyObject* capsule, void* result);

std::span<PyMethodDef> communicator_functions();
std::span<PyMethodDef> collective_functions();
std::span<PyMethodDef> work_functions();

}  // namespace paddle_dp::python
