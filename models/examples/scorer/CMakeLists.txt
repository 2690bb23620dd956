cmake_minimum_required(VERSION 3.25)
project(Scorer LANGUAGES CXX)

find_package(PaddleDP REQUIRED)

add_executable(example-scorer scorer.cc)
target_link_libraries(example-scorer PRIVATE PaddleDP::imperative)
