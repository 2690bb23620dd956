cmake_minimum_required(VERSION 3.25)
project(Text LANGUAGES CXX)

find_package(PaddleDP REQUIRED)

add_executable(example-seq2seq seq2seq.cc)
target_link_libraries(example-seq2seq PRIVATE PaddleDP::executor PaddleDP::text)
