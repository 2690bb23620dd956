# An outside project that holds the library as a subproject, for scripts/check-install.
cmake_minimum_required(VERSION 3.25)
project(Fetching LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(PaddleDP GIT_REPOSITORY ${PADDLE_DP_URL} GIT_TAG main)
FetchContent_MakeAvailable(PaddleDP)

add_subdirectory(${paddledp_SOURCE_DIR}/models/examples/trainer trainer)

enable_testing()
add_test(NAME trains COMMAND ${paddledp_SOURCE_DIR}/tests/package/trains
  $<TARGET_FILE:PaddleDP::paddle-launch> $<TARGET_FILE:example-trainer>)
