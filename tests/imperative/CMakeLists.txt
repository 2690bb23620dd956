add_library(op_cases STATIC)
paddle_dp_sources(op_cases op_cases.cc)
target_link_libraries(op_cases PUBLIC PaddleDP::imperative)

paddle_dp_test(imperative *_test.cc)
target_link_libraries(imperative_test PRIVATE op_cases)

paddle_dp_program(time_ops programs/time_ops.cc)
target_link_libraries(time_ops PRIVATE PaddleDP::imperative nlohmann_json::nlohmann_json)
paddle_dp_not_sanitized(time_ops)
