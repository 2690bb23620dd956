cmake_minimum_required(VERSION 3.25)
project(PaddleDP VERSION 0.1.0 DESCRIPTION "Data-parallel training in C++" LANGUAGES C CXX)

option(PADDLE_DP_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
set(PADDLE_DP_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

include(cmake/targets.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(runtime)
add_subdirectory(collectives)
add_subdirectory(runtime/cuda)
add_subdirectory(launcher)
add_subdirectory(imperative)
add_subdirectory(executor)
add_subdirectory(models)
add_subdirectory(tools)

if(PADDLE_DP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
