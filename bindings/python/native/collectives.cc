#include <array>

#include "bindings/python/native/work.h"

namespace paddle_dp::python {
namespace {

// Every dense call takes (communicator, starts, input, output, two numbers, two lists of lengths), and uses what it
// needs.
struct Arguments {
  PaddleDpCommunicator* world = nullptr;
  const DLTensor* input = nullptr;
  const DLTensor* output = nullptr;
  int rank = 0;  // A root or a peer.
  int op_or_tag = 0;
  const int64_t* lengths = nullptr;
  const int64_t* receive_lengths = nullptr;
  PaddleDpWork** work = nullptr;
};

// From None, or from bytes that hold one length for each rank.
int to_lengths(PyObject* bytes, void* result) {
  if (bytes == Py_None) return 1;
  const char* lengths = *static_cast<const char**>(result) = PyBytes_AsString(bytes);
  return lengths != nullptr ? 1 : 0;
}

template <auto Function>
PyObject* dense(PyObject* /*module*/, PyObject* tuple) {
  Arguments given;
  auto call = std::make_unique<Call>();
  int starts = 0;
  if (PyArg_ParseTuple(tuple, "O&pO&O&|iiO&O&", to_communicator, &given.world, &starts, Array::to_read, &call->input,
                       Array::to_write, &call->output, &given.rank, &given.op_or_tag, to_lengths, &given.lengths,
                       to_lengths, &given.receive_lengths) == 0) {
    return nullptr;
  }
  given.input = call->input.get();
  given.output = call->output.get();
  given.work = starts != 0 ? &call->work : nullptr;
  const int status = without_gil([&] { return Function(given); });
  Reference result(call->work != nullptr ? capsule_of(std::move(call)) : Py_NewRef(Py_None));
  return succeeded(status) ? result.release() : nullptr;
}

using Given = const Arguments&;
int barrier(Given a) { return paddle_dp_barrier(a.world, a.work); }
int broadcast(Given a) { return paddle_dp_broadcast(a.world, a.output, a.rank, a.work); }
int all_reduce(Given a) { return paddle_dp_all_reduce(a.world, a.output, a.op_or_tag, a.work); }
int reduce(Given a) { return paddle_dp_reduce(a.world, a.output, a.rank, a.op_or_tag, a.work); }
int reduce_scatter(Given a) {
  return paddle_dp_reduce_scatter(a.world, a.input, a.output, a.op_or_tag, a.lengths, a.work);
}
int all_gather(Given a) { return paddle_dp_all_gather(a.world, a.input, a.output, a.lengths, a.work); }
int gather(Given a) { return paddle_dp_gather(a.world, a.input, a.output, a.rank, a.lengths, a.work); }
int scatter(Given a) { return paddle_dp_scatter(a.world, a.input, a.output, a.rank, a.lengths, a.work); }
int all_to_all(Given a) {
  return paddle_dp_all_to_all(a.world, a.input, a.output, a.lengths, a.receive_lengths, a.work);
}
int send(Given a) { return paddle_dp_send(a.world, a.input, a.rank, a.op_or_tag, a.work); }
int receive(Given a) { return paddle_dp_receive(a.world, a.output, a.rank, a.op_or_tag, a.work); }

template <auto Function>
PyObject* sparse(PyObject* /*module*/, PyObject* tuple) {
  PaddleDpCommunicator* world = nullptr;
  Array rows;
  Array values;
  long long height = 0;
  int op_or_root = 0;
  if (PyArg_ParseTuple(tuple, "O&O&O&Li", to_communicator, &world, Array::to_read, &rows, Array::to_read, &values,
                       &height, &op_or_root) == 0) {
    return nullptr;
  }
  DLManagedTensor* result_rows = nullptr;
  DLManagedTensor* result_values = nullptr;
  const int status = without_gil(
      [&] { return Function(world, rows.get(), values.get(), height, op_or_root, &result_rows, &result_values); });
  Reference result(result_values != nullptr
                       ? Py_BuildValue("NN", hand_to_python(result_rows), hand_to_python(result_values))
                       : nullptr);
  return succeeded(status) ? result.release() : nullptr;
}

PyObject* allocate(PyObject* /*module*/, PyObject* tuple) {
  PaddleDpCommunicator* world = nullptr;
  long long given = 0;
  if (PyArg_ParseTuple(tuple, "O&L", to_communicator, &world, &given) == 0) return nullptr;
  const int64_t bytes = given;
  DLManagedTensor* tensor = nullptr;
  const int status = without_gil([&] { return paddle_dp_allocate(world, 1, &bytes, {kDLUInt, 8, 1}, &tensor); });
  Reference result(tensor != nullptr ? hand_to_python(tensor) : nullptr);
  return succeeded(status) ? result.release() : nullptr;
}

}  // namespace

std::span<PyMethodDef> collective_functions() {
  static auto functions =
      std::to_array<PyMethodDef>({{"barrier", dense<barrier>, METH_VARARGS},
                                  {"broadcast", dense<broadcast>, METH_VARARGS},
                                  {"all_reduce", dense<all_reduce>, METH_VARARGS},
                                  {"reduce", dense<reduce>, METH_VARARGS},
                                  {"reduce_scatter", dense<reduce_scatter>, METH_VARARGS},
                                  {"all_gather", dense<all_gather>, METH_VARARGS},
                                  {"gather", dense<gather>, METH_VARARGS},
                                  {"scatter", dense<scatter>, METH_VARARGS},
                                  {"all_to_all", dense<all_to_all>, METH_VARARGS},
                                  {"send", dense<send>, METH_VARARGS},
                                  {"receive", dense<receive>, METH_VARARGS},
                                  {"sparse_all_reduce", sparse<paddle_dp_sparse_all_reduce>, METH_VARARGS},
                                  {"sparse_broadcast", sparse<paddle_dp_sparse_broadcast>, METH_VARARGS},
                                  {"allocate", allocate, METH_VARARGS}});
  return functions;
}

}  // namespace paddle_dp::python
