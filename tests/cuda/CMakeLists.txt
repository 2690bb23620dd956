paddle_dp_test(samples samples_test.cc)
target_link_libraries(samples_test PRIVATE paddle_dp_samples)

# These two programs need a card. scripts/bundle packs them.
paddle_dp_test(gpu capture_test.cc classifier_test.cc gpu_test.cc ops_test.cc tensor_cores_test.cc text_test.cc)
target_link_libraries(gpu_test PRIVATE paddle_dp_samples op_cases PaddleDP::executor PaddleDP::text
  nlohmann_json::nlohmann_json)
paddle_dp_program(gpu_rank gpu_rank.cc)
target_link_libraries(gpu_rank PRIVATE PaddleDP::executor)
if(TARGET paddle_dp_gpu)
  add_dependencies(gpu_test paddle_dp_gpu)
endif()

paddle_dp_test(no_card no_card_test.cc)
target_link_libraries(no_card_test PRIVATE paddle_dp_launcher)
add_dependencies(no_card_test paddle-dp-check paddle-launch)

add_test(NAME gpu_verdicts COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/verdict_test.py)

if(TARGET paddle_dp_cudnn_plans)
  add_library(empty_driver MODULE)
  paddle_dp_sources(empty_driver empty_driver.cc)
  set_target_properties(empty_driver PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib/empty_driver
    OUTPUT_NAME cuda SUFFIX .so.1)
  paddle_dp_test(real_cudnn real_cudnn_test.cc)
  target_link_libraries(real_cudnn_test PRIVATE paddle_dp_cudnn_plans ${CUDNN_LIBRARY})
  add_dependencies(real_cudnn_test empty_driver)
  get_filename_component(cudnn_folder ${CUDNN_LIBRARY} DIRECTORY)
  set_tests_properties(real_cudnn PROPERTIES ENVIRONMENT_MODIFICATION
    "LD_LIBRARY_PATH=path_list_prepend:${cudnn_folder};LD_LIBRARY_PATH=path_list_prepend:$<TARGET_FILE_DIR:empty_driver>")
endif()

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

add_test(NAME gpu_on_doubles_sm90 COMMAND gpu_test --gtest_brief=1 --gtest_filter=*ThoseOfTheCpuGive:TensorCores.*)
set_tests_properties(gpu_on_doubles_sm90 PROPERTIES TIMEOUT 600
  ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:gpu_doubles>;CARD_DOUBLE_SM=90" FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")

paddle_dp_test(gpu_jobs_on_doubles fast_paths_test.cc jobs_test.cc ../jobs/two_hosts.cc)
target_link_libraries(gpu_jobs_on_doubles_test PRIVATE PaddleDP::runtime paddle_dp_launcher nlohmann_json::nlohmann_json)
add_dependencies(gpu_jobs_on_doubles_test
  gpu_doubles gpu_rank paddle-dp-check paddle-launch train-mnist train-word2vec train-gpt train-lstm train-resnet
  train-ctr)

# For tests/peers/check_bundle.py.
add_library(planted_fault MODULE)
paddle_dp_sources(planted_fault planted_fault.cc)
target_link_libraries(planted_fault PRIVATE PaddleDP::runtime)
set_target_properties(planted_fault PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
