paddle_dp_test(membership membership_test.cc)
target_link_libraries(membership_test PRIVATE paddle_dp_launcher)

paddle_dp_program(restarting_rank programs/restarting_rank.cc)
target_link_libraries(restarting_rank PRIVATE PaddleDP::executor)
paddle_dp_not_sanitized(restarting_rank)

add_test(NAME elastic COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/scenarios.py ${PROJECT_BINARY_DIR})
add_test(NAME elastic_soak COMMAND Python3::Interpreter -B ${PROJECT_SOURCE_DIR}/scripts/elastic/soak.py
  --faults 30 --build ${PROJECT_BINARY_DIR})
set_tests_properties(elastic elastic_soak PROPERTIES LABELS long TIMEOUT 900)
paddle_dp_run_alone(elastic elastic_soak)
