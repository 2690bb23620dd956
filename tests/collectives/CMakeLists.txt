paddle_dp_program(collective_rank programs/collective_rank.cc)
target_link_libraries(collective_rank PRIVATE PaddleDP::collectives paddle_dp_mpi_c)

paddle_dp_test(collectives *.cc ../jobs/two_hosts.cc)
target_link_libraries(collectives_test PRIVATE PaddleDP::collectives paddle_dp_launcher nlohmann_json::nlohmann_json)
add_dependencies(collectives_test collective_rank paddle-dp-bench paddle-launch)
set_property(TEST collectives APPEND PROPERTY ENVIRONMENT GTEST_FILTER=-HugeCounts.*)
add_test(NAME collectives_huge COMMAND collectives_test --gtest_brief=1 --gtest_filter=HugeCounts.*)
set_tests_properties(collectives_huge PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77 LABELS long)

# For scripts/check-tsan. The second program has a copy of the channel with its release store weakened, whose
# functions take the place of the library's.
if(PADDLE_DP_SANITIZE STREQUAL "thread")
  foreach(program IN ITEMS protocol_test weakened_protocol_test)
    paddle_dp_program(${program} protocol_test.cc)
    target_link_libraries(${program} PRIVATE PaddleDP::collectives GTest::gmock_main)
  endforeach()
  set(channel ${PROJECT_SOURCE_DIR}/collectives/shm/channel.cc)
  add_custom_command(OUTPUT weakened_channel.cc DEPENDS ${channel}
    COMMAND sed s/memory_order_release/memory_order_relaxed/ ${channel} > weakened_channel.cc)
  target_sources(weakened_protocol_test PRIVATE weakened_channel.cc)
  target_compile_options(paddle_dp_collectives PRIVATE -fsemantic-interposition)
endif()
paddle_dp_run_alone(collectives)
