cmake_minimum_required(VERSION 3.25)
project(OwnGradients LANGUAGES CXX)

find_package(PaddleDP REQUIRED)

add_executable(example-own-gradients own_gradients.cc)
target_link_libraries(example-own-gradients PRIVATE PaddleDP::executor)
