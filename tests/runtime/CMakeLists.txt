paddle_dp_test(runtime *.cc)
target_link_libraries(runtime_test PRIVATE PaddleDP::runtime)
