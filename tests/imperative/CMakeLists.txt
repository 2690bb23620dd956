add_library(op_cases STATIC)
paddle_dp_sources(op_cases op_cases.cc export_cases.cc)
target_link_libraries(op_cases PUBLIC PaddleDP::imperative)

paddle_dp_test(imperative *_test.cc)
target_link_libraries(imperative_test PRIVATE op_cases)

find_library(ONNX_CHECKER_LIBRARY onnx)
if(TARGET paddle_dp_onnx AND ONNX_CHECKER_LIBRARY)
  paddle_dp_test(export onnx/export_test.cc)
  target_link_libraries(export_test PRIVATE op_cases paddle_dp_onnx_proto ${ONNX_CHECKER_LIBRARY})
  add_dependencies(export_test paddle_dp_onnx)
endif()
add_test(NAME export_of_every_op COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/onnx/every_op.py)

paddle_dp_program(time_ops programs/time_ops.cc)
target_link_libraries(time_ops PRIVATE PaddleDP::imperative nlohmann_json::nlohmann_json)
paddle_dp_not_sanitized(time_ops)
