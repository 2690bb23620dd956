cmake_minimum_required(VERSION 3.25)
project(Collectives LANGUAGES CXX)

find_package(PaddleDP REQUIRED)
find_package(Eigen3 REQUIRED)

add_executable(example-collectives least_squares.cc)
target_link_libraries(example-collectives PRIVATE PaddleDP::collectives Eigen3::Eigen)
