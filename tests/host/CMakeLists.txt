paddle_dp_program(host_probe programs/host_probe.cc)
target_link_libraries(host_probe PRIVATE PaddleDP::runtime)

paddle_dp_test(host *.cc)
target_link_libraries(host_test PRIVATE paddle_dp_launcher)
add_dependencies(host_test host_probe paddle-launch card_finders)
paddle_dp_run_alone(host)
