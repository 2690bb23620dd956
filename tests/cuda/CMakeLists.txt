paddle_dp_test(samples samples_test.cc)
target_link_libraries(samples_test PRIVATE paddle_dp_samples)

# These two programs need a card. scripts/bundle packs them.
paddle_dp_test(gpu classifier_test.cc gpu_test.cc ops_test.cc text_test.cc)
target_link_libraries(gpu_test PRIVATE paddle_dp_samples op_cases PaddleDP::text nlohmann_json::nlohmann_json)
paddle_dp_program(gpu_rank gpu_rank.cc)
target_link_libraries(gpu_rank PRIVATE PaddleDP::executor)
if(TARGET paddle_dp_gpu)
  add_dependencies(gpu_test paddle_dp_gpu)
endif()

paddle_dp_test(no_card no_card_test.cc)
target_link_libraries(no_card_test PRIVATE paddle_dp_launcher)
add_dependencies(no_card_test paddle-dp-check paddle-launch)

add_test(NAME gpu_verdicts COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/verdict_test.py)

if(NOT TARGET paddle_dp_nccl)
  add_test(NAME gpu_on_doubles COMMAND echo "skipped: this build has no CUDA or no NCCL module")
  set_tests_properties(gpu_on_doubles PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
  return()
endif()

add_test(NAME gpu_on_doubles COMMAND gpu_test --gtest_brief=1)
set_tests_properties(gpu_on_doubles PROPERTIES
  TIMEOUT 600 ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:gpu_doubles>" FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")

paddle_dp_test(lanes lanes_test.cc)
target_include_directories(lanes_test BEFORE PRIVATE ../doubles/cuda/include)
target_include_directories(lanes_test SYSTEM PRIVATE $<TARGET_PROPERTY:CUDA::cudart,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(lanes_test PRIVATE gpu_doubles paddle_dp_samples)

paddle_dp_test(gpu_jobs_on_doubles jobs_test.cc ../jobs/two_hosts.cc)
target_link_libraries(gpu_jobs_on_doubles_test PRIVATE PaddleDP::runtime paddle_dp_launcher nlohmann_json::nlohmann_json)
add_dependencies(gpu_jobs_on_doubles_test
  gpu_doubles gpu_rank paddle-dp-check paddle-launch train-mnist train-word2vec train-gpt train-lstm train-resnet
  train-ctr)

# For tests/peers/check_bundle.py.
add_library(planted_fault MODULE)
paddle_dp_sources(planted_fault planted_fault.cc)
target_link_libraries(planted_fault PRIVATE PaddleDP::runtime)
set_target_properties(planted_fault PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
