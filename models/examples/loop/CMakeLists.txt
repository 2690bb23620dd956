cmake_minimum_required(VERSION 3.25)
project(Loop LANGUAGES CXX)

find_package(PaddleDP REQUIRED)

add_executable(example-loop loop.cc)
target_link_libraries(example-loop PRIVATE PaddleDP::executor)

add_executable(example-one-process one_process.cc)
target_link_libraries(example-one-process PRIVATE PaddleDP::imperative)
