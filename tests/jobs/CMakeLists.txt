paddle_dp_test(jobs *.cc)
target_link_libraries(jobs_test PRIVATE paddle_dp_launcher nlohmann_json::nlohmann_json)
add_dependencies(jobs_test paddle-launch joining_rank)
