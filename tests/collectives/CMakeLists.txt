paddle_dp_test(collectives *.cc)
target_link_libraries(collectives_test PRIVATE PaddleDP::collectives)
