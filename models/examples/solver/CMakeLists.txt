cmake_minimum_required(VERSION 3.25)
project(Solver LANGUAGES C CXX)

find_package(PaddleDP REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)

add_executable(example-solver solver.cc)
target_compile_definitions(example-solver PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(example-solver PRIVATE PaddleDP::executor MPI::MPI_C)
