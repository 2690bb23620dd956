#include <unistd.h>

#include <array>

#include "bindings/python/native/native.h"

namespace paddle_dp::python {
namespace {

constexpr const char* communicator_name = "paddle_dp.communicator";

// Python runs signal handlers on its main thread only, and only when asked. A wait asks after Ctrl-C, and ends if the
// handler raises. Other signals' handlers run after the call, so that they may make calls of their own.
int has_signal_raised(void* /*context*/) {
  if (PyThread_get_thread_native_id() != static_cast<unsigned long>(getpid())) return 0;
  bool has_raised = false;
  with_gil([&] {
    if (PyErr_Occurred() == nullptr && PyOS_InterruptOccurred() != 0) {
      PyErr_SetInterrupt();  // The question has cleared it.
      PyErr_CheckSignals();
    }
    has_raised = PyErr_Occurred() != nullptr;
  });
  return has_raised ? 1 : 0;
}

PaddleDpOptions options_with(double timeout) {
  return {.struct_size = sizeof(PaddleDpOptions), .timeout = timeout, .is_interrupted = has_signal_raised};
}

void free_communicator(PaddleDpCommunicator* world) {
  without_gil([&] { paddle_dp_free(world); });
}

// (capsule, rank, size, local rank, local size, back end)
template <class Make>
PyObject* new_communicator(const Make& make) {
  PaddleDpCommunicator* world = nullptr;
  PaddleDpInfo info{};
  if (!succeeded(without_gil([&] { return make(&world); })) || !succeeded(paddle_dp_info(world, &info))) {
    free_communicator(world);
    return nullptr;
  }
  PyObject* capsule = PyCapsule_New(world, communicator_name, [](PyObject* self) {
    free_communicator(static_cast<PaddleDpCommunicator*>(PyCapsule_GetPointer(self, communicator_name)));
  });
  return Py_BuildValue("Niiiis", capsule, info.rank, info.size, info.local_rank, info.local_size, info.backend);
}

PyObject* from_environment(PyObject* /*module*/, PyObject* arguments) {
  double timeout = 0;
  if (PyArg_ParseTuple(arguments, "d", &timeout) == 0) return nullptr;
  const PaddleDpOptions options = options_with(timeout);
  return new_communicator([&](auto** world) { return paddle_dp_from_environment(&options, world); });
}

PyObject* from_mpi(PyObject* /*module*/, PyObject* arguments) {
  int handle = 0;
  double timeout = 0;
  if (PyArg_ParseTuple(arguments, "id", &handle, &timeout) == 0) return nullptr;
  const PaddleDpOptions options = options_with(timeout);
  return new_communicator([&](auto** world) { return paddle_dp_from_mpi(handle, &options, world); });
}

// What one of its functions raises stays set, and the call then fails.
struct PythonStore {
  PyObject* set = nullptr;
  PyObject* get = nullptr;
  Reference last_result;

  template <class... Arguments>
  PyObject* call(PyObject* function, const char* format, Arguments... arguments) {
    with_gil([&] {
      last_result.reset(PyErr_Occurred() == nullptr ? PyObject_CallFunction(function, format, arguments...) : nullptr);
    });
    return last_result.get();
  }

  PaddleDpStore for_c() {
    return {[](void* context, const char* key, const char* value) {
              auto& self = *static_cast<PythonStore*>(context);
              return self.call(self.set, "ss", key, value) != nullptr ? 0 : 1;
            },
            [](void* context, const char* key, double timeout) -> const char* {
              auto& self = *static_cast<PythonStore*>(context);
              PyObject* value = self.call(self.get, "sd", key, timeout);
              return value != nullptr && PyBytes_CheckExact(value) ? PyBytes_AsString(value) : nullptr;
            },
            this};
  }
};

PyObject* from_store(PyObject* /*module*/, PyObject* arguments) {
  PythonStore store;
  int rank = 0;
  int size = 0;
  const char* job_ranks = nullptr;
  Py_ssize_t bytes = 0;
  double timeout = 0;
  if (PyArg_ParseTuple(arguments, "OOiiy#d", &store.set, &store.get, &rank, &size, &job_ranks, &bytes, &timeout) == 0)
    return nullptr;
  const PaddleDpOptions options = options_with(timeout);
  const PaddleDpStore functions = store.for_c();
  const int* ranks = bytes > 0 ? reinterpret_cast<const int*>(job_ranks) : nullptr;
  return new_communicator(
      [&](auto** world) { return paddle_dp_from_store(&functions, rank, size, ranks, &options, world); });
}

PyObject* split(PyObject* /*module*/, PyObject* arguments) {
  PaddleDpCommunicator* world = nullptr;
  int color = 0;
  int key = 0;
  if (PyArg_ParseTuple(arguments, "O&ii", to_communicator, &world, &color, &key) == 0) return nullptr;
  return new_communicator([&](auto** part) { return paddle_dp_split(world, color, key, part); });
}

PyObject* on_card(PyObject* /*module*/, PyObject* arguments) {
  PaddleDpCommunicator* world = nullptr;
  int index = 0;
  if (PyArg_ParseTuple(arguments, "O&i", to_communicator, &world, &index) == 0) return nullptr;
  return new_communicator([&](auto** same) { return paddle_dp_on_device(world, {kDLCUDA, index}, same); });
}

PyObject* abort_group(PyObject* /*module*/, PyObject* arguments) {
  PaddleDpCommunicator* world = nullptr;
  const char* reason = nullptr;
  if (PyArg_ParseTuple(arguments, "O&s", to_communicator, &world, &reason) == 0) return nullptr;
  return succeeded(without_gil([&] { return paddle_dp_abort(world, reason); })) ? Py_NewRef(Py_None) : nullptr;
}

PyObject* set_stream(PyObject* /*module*/, PyObject* address) {
  paddle_dp_set_stream(PyLong_AsVoidPtr(address));
  return succeeded(PADDLE_DP_OK) ? Py_NewRef(Py_None) : nullptr;
}

}  // namespace

int to_communicator(PyObject* capsule, void* result) {
  if (capsule == Py_None) {
    PyErr_SetString(PyExc_ValueError, "the communicator has been closed");
    return 0;
  }
  void* world = *static_cast<void**>(result) = PyCapsule_GetPointer(capsule, communicator_name);
  return world != nullptr ? 1 : 0;
}

std::span<PyMethodDef> communicator_functions() {
  static auto functions = std::to_array<PyMethodDef>({{"from_environment", from_environment, METH_VARARGS},
                                                      {"from_mpi", from_mpi, METH_VARARGS},
                                                      {"from_store", from_store, METH_VARARGS},
                                                      {"split", split, METH_VARARGS},
                                                      {"on_card", on_card, METH_VARARGS},
                                                      {"abort", abort_group, METH_VARARGS},
                                                      {"set_stream", set_stream, METH_O}});
  return functions;
}

}  // namespace paddle_dp::python
