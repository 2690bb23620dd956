find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
find_package(Python3 REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0;-g1>")

add_library(paddle_dp_test_support STATIC)
paddle_dp_sources(paddle_dp_test_support support/*.cc)
target_compile_definitions(paddle_dp_test_support PRIVATE PADDLE_DP_BUILD_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(paddle_dp_test_support PUBLIC PaddleDP::base GTest::gmock rapidcheck)

add_library(paddle_dp_test_main STATIC)
paddle_dp_sources(paddle_dp_test_main main.cc)
target_link_libraries(paddle_dp_test_main PUBLIC GTest::gmock)

# paddle_dp_test(name patterns...): the GoogleTest program <name>_test, which CTest runs as one test.
function(paddle_dp_test name)
  paddle_dp_program(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE paddle_dp_test_support paddle_dp_test_main)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77 ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

# For tests that judge what happens within a deadline, which another test's load would make them miss.
function(paddle_dp_run_alone)
  set_tests_properties(${ARGN} PROPERTIES RUN_SERIAL ON)
endfunction()

# For the programs of benchmarks, peer checks and long tests, none of which runs under the sanitizers.
function(paddle_dp_not_sanitized)
  if(PADDLE_DP_SANITIZE)
    set_target_properties(${ARGN} PROPERTIES EXCLUDE_FROM_ALL ON)
  endif()
endfunction()

paddle_dp_add_subfolders()

add_test(NAME layering COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/layering.py)
