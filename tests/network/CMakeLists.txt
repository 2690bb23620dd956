paddle_dp_test(network *.cc ../jobs/two_hosts.cc ../jobs/slurm.cc)
target_compile_definitions(network_test PRIVATE PADDLE_DP_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(network_test PRIVATE PaddleDP::collectives paddle_dp_launcher)
add_dependencies(network_test paddle-launch joining_rank collective_rank train-mnist)
