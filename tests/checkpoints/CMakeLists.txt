paddle_dp_test(checkpoints resume_test.cc fault_test.cc blow_up_test.cc parts_test.cc stored_test.cc encryption_test.cc
  keyed_test.cc)
target_link_libraries(checkpoints_test PRIVATE PaddleDP::executor paddle_dp_manifest PkgConfig::xxhash)
target_compile_definitions(checkpoints_test PRIVATE PADDLE_DP_STORED_CHECKPOINTS="${CMAKE_CURRENT_SOURCE_DIR}/stored")

paddle_dp_test(whole_jobs ../jobs/two_hosts.cc ../jobs/slurm.cc job_test.cc same_answer_test.cc)
target_link_libraries(whole_jobs_test PRIVATE PaddleDP::runtime paddle_dp_launcher nlohmann_json::nlohmann_json)
add_dependencies(whole_jobs_test paddle-launch train-mnist train-resnet train-word2vec train-gpt train-lstm train-ctr)

add_test(NAME kills COMMAND ${PROJECT_SOURCE_DIR}/scripts/kill-test 12 1 ${PROJECT_BINARY_DIR})
set_tests_properties(whole_jobs kills PROPERTIES LABELS long TIMEOUT 600)

paddle_dp_program(checkpoint_pause programs/checkpoint_pause.cc)
target_link_libraries(checkpoint_pause PRIVATE PaddleDP::executor)
paddle_dp_program(checkpoint_memory programs/checkpoint_memory.cc)
target_link_libraries(checkpoint_memory PRIVATE PaddleDP::executor)
paddle_dp_not_sanitized(whole_jobs_test checkpoint_pause checkpoint_memory)
paddle_dp_run_alone(kills)
