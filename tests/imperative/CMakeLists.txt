paddle_dp_test(imperative *.cc)
target_link_libraries(imperative_test PRIVATE PaddleDP::imperative)
