paddle_dp_test(jobs two_hosts.cc slurm.cc hosts_test.cc slurm_test.cc)
target_link_libraries(jobs_test PRIVATE paddle_dp_launcher)
add_dependencies(jobs_test paddle-launch joining_rank)

paddle_dp_test(training_jobs two_hosts.cc slurm.cc training_test.cc)
target_link_libraries(training_jobs_test PRIVATE paddle_dp_launcher nlohmann_json::nlohmann_json)
add_dependencies(training_jobs_test paddle-launch train-mnist train-word2vec)
set_tests_properties(training_jobs PROPERTIES LABELS long)
paddle_dp_not_sanitized(training_jobs_test)
