cmake_minimum_required(VERSION 3.25)
project(Recommender LANGUAGES CXX)

find_package(PaddleDP REQUIRED)

add_executable(example-trainer recommender.cc)
target_link_libraries(example-trainer PRIVATE PaddleDP::executor)
