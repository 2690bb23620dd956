paddle_dp_program(joining_rank programs/joining_rank.cc)
target_link_libraries(joining_rank PRIVATE PaddleDP::rendezvous)

paddle_dp_test(launcher *.cc)
target_link_libraries(launcher_test PRIVATE PaddleDP::rendezvous)
add_dependencies(launcher_test joining_rank)
