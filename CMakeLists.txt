cmake_minimum_required(VERSION 3.25)
project(PaddleDP VERSION 0.1.0 DESCRIPTION "Data-parallel training in C++" LANGUAGES C CXX)

option(PADDLE_DP_PROGRAMS "Build train-*, the tools and the examples" ${PROJECT_IS_TOP_LEVEL})
option(PADDLE_DP_TESTS "Build the tests, which need the programs and every library but CUDA" OFF)
option(PADDLE_DP_INSTALL "Take part in cmake --install" ${PROJECT_IS_TOP_LEVEL})
set(PADDLE_DP_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

include(cmake/targets.cmake)
include(cmake/install.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(runtime)
add_subdirectory(collectives)
add_subdirectory(runtime/cuda)
add_subdirectory(bindings)
add_subdirectory(launcher)
add_subdirectory(imperative)
add_subdirectory(executor)

if(PADDLE_DP_PROGRAMS)
  add_subdirectory(models)
  add_subdirectory(tools)
endif()

if(PADDLE_DP_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/debian.cmake)
  include(cmake/reference.cmake)
endif()
