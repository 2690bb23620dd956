#include "bindings/python/native/work.h"

#include <array>
#include <limits>

namespace paddle_dp::python {
namespace {

constexpr const char* work_name = "paddle_dp.work";

int to_work(PyObject* capsule, void* result) {
  const auto* call = static_cast<Call*>(PyCapsule_GetPointer(capsule, work_name));
  if (call != nullptr) *static_cast<PaddleDpWork**>(result) = call->work;
  return call != nullptr ? 1 : 0;
}

PyObject* wait(PyObject* /*module*/, PyObject* capsule) {
  PaddleDpWork* work = nullptr;
  if (to_work(capsule, &work) == 0) return nullptr;
  return succeeded(without_gil([&] { return paddle_dp_wait(work); })) ? Py_NewRef(Py_None) : nullptr;
}

PyObject* wait_for(PyObject* /*module*/, PyObject* arguments) {
  PaddleDpWork* work = nullptr;
  double timeout = 0;
  int done = 0;
  if (PyArg_ParseTuple(arguments, "O&d", to_work, &work, &timeout) == 0) return nullptr;
  const auto call = [&] { return paddle_dp_wait_for(work, timeout, &done); };
  return succeeded(timeout > 0 ? without_gil(call) : call()) ? PyBool_FromLong(done) : nullptr;
}

void call_back(void* function, int /*status*/) {
  with_gil([callback = static_cast<PyObject*>(function)] {
    if (!Reference(PyObject_CallNoArgs(callback))) PyErr_WriteUnraisable(callback);
    Py_DecRef(callback);
  });
}

PyObject* then(PyObject* /*module*/, PyObject* arguments) {
  PaddleDpWork* work = nullptr;
  PyObject* callback = nullptr;
  if (PyArg_ParseTuple(arguments, "O&O", to_work, &work, &callback) == 0) return nullptr;
  return succeeded(paddle_dp_then(work, call_back, Py_NewRef(callback))) ? Py_NewRef(Py_None) : nullptr;
}

PyObject* source(PyObject* /*module*/, PyObject* capsule) {
  PaddleDpWork* work = nullptr;
  int rank = 0;
  return to_work(capsule, &work) != 0 && succeeded(paddle_dp_work_source(work, &rank)) ? PyLong_FromLong(rank)
                                                                                       : nullptr;
}

void free_call(Call* call) {
  paddle_dp_work_free(call->work);
  delete call;
}

// The arrays outlive the work that uses them.
void release(PyObject* capsule) {
  auto* call = static_cast<Call*>(PyCapsule_GetPointer(capsule, work_name));
  if (call->process != getpid()) return delete call;  // A forked child has no thread that would end the work.
  int done = 0;
  paddle_dp_wait_for(call->work, 0, &done);
  if (done == 0) without_gil([&] { return paddle_dp_wait_for(call->work, std::numeric_limits<double>::max(), &done); });
  if (done != 0) return free_call(call);
  // This is inside a callback, which may not wait.
  paddle_dp_then(
      call->work, [](void* ended, int) { with_gil([=] { free_call(static_cast<Call*>(ended)); }); }, call);
}

}  // namespace

PyObject* capsule_of(std::unique_ptr<Call> started) {
  started->process = getpid();
  return PyCapsule_New(started.release(), work_name, release);
}

std::span<PyMethodDef> work_functions() {
  static auto functions = std::to_array<PyMethodDef>({{"wait", wait, METH_O},
                                                      {"wait_for", wait_for, METH_VARARGS},
                                                      {"then", then, METH_VARARGS},
                                                      {"source", source, METH_O}});
  return functions;
}

}  // namespace paddle_dp::python
