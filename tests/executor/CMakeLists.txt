paddle_dp_test(executor *.cc ../collectives/worlds.cc)
target_link_libraries(executor_test PRIVATE PaddleDP::executor)
