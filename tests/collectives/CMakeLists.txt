paddle_dp_program(collective_rank programs/collective_rank.cc)
target_link_libraries(collective_rank PRIVATE PaddleDP::collectives MPI::MPI_C)

paddle_dp_test(collectives *.cc)
target_link_libraries(collectives_test PRIVATE PaddleDP::collectives PaddleDP::rendezvous nlohmann_json::nlohmann_json)
add_dependencies(collectives_test collective_rank paddle-dp-bench)

# For scripts/check-tsan.
paddle_dp_program(protocol_test protocol_test.cc)
target_link_libraries(protocol_test PRIVATE PaddleDP::collectives GTest::gmock_main)
set_target_properties(protocol_test PROPERTIES EXCLUDE_FROM_ALL ON)
