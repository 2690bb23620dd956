paddle_dp_program(example-loop loop.cc)
target_link_libraries(example-loop PRIVATE PaddleDP::executor)
