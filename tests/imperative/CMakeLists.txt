add_library(op_cases STATIC)
paddle_dp_sources(op_cases op_cases.cc)
target_link_libraries(op_cases PUBLIC PaddleDP::imperative)

paddle_dp_test(imperative *_test.cc)
target_link_libraries(imperative_test PRIVATE op_cases)
