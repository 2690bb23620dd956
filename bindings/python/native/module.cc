#include <vector>

#include "bindings/python/native/native.h"

namespace paddle_dp::python {

bool succeeded(int status) {
  if (PyErr_Occurred() != nullptr) return false;
  if (status == PADDLE_DP_OK) return true;
  const Reference errors(PyImport_ImportModule("paddle_dp._errors"));
  if (errors)
    Reference(PyObject_CallMethod(errors.get(), "raise_status", "iyi", status, paddle_dp_error_message(),
                                  paddle_dp_error_peer()));
  return false;
}

}  // namespace paddle_dp::python

PyMODINIT_FUNC PyInit__native() {  // NOLINT(readability-identifier-naming)
  using namespace paddle_dp::python;
  static auto& functions = *new std::vector<PyMethodDef>;
  if (functions.empty()) {
    for (const auto more : {communicator_functions(), collective_functions(), work_functions()})
      functions.insert(functions.end(), more.begin(), more.end());
    functions.emplace_back();
  }
  static PyModuleDef definition{PyModuleDef_HEAD_INIT, "paddle_dp._native", nullptr, -1, functions.data()};
  return PyModule_Create(&definition);
}
