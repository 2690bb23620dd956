paddle_dp_program(observed_rank programs/observed_rank.cc)
target_link_libraries(observed_rank PRIVATE PaddleDP::programs)
paddle_dp_program(observed_loop programs/observed_loop.cc)
target_link_libraries(observed_loop PRIVATE PaddleDP::executor)

paddle_dp_test(observe *.cc ../jobs/two_hosts.cc)
target_link_libraries(observe_test
  PRIVATE PaddleDP::collectives paddle_dp_launcher paddle_dp_events nlohmann_json::nlohmann_json)
add_dependencies(observe_test observed_rank observed_loop paddle-launch paddle-dp-check train-mnist)
paddle_dp_run_alone(observe)
