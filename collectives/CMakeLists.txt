add_subdirectory(rendezvous)

paddle_dp_library(collectives core/*.cc algorithms/*.cc shm/*.cc hosts/*.cc messages/*.cc trace/*.cc)
paddle_dp_public_headers(collectives)
paddle_dp_vectorised(core/*_simd.cc shm/*_simd.cc)
target_compile_options(paddle_dp_collectives PRIVATE -fopenmp-simd)
target_link_libraries(paddle_dp_collectives
  PUBLIC PaddleDP::runtime Threads::Threads
  PRIVATE PaddleDP::rendezvous hwy::hwy nlohmann_json::nlohmann_json PkgConfig::xxhash)

# An engine whose library is missing is left out, and a job that needs it says so.
find_package(Gloo CONFIG GLOBAL QUIET)
if(Gloo_FOUND)
  paddle_dp_module(gloo gloo/*.cc)
  target_link_libraries(paddle_dp_gloo PRIVATE PaddleDP::base gloo)
  add_dependencies(paddle_dp_collectives paddle_dp_gloo)
else()
  paddle_dp_left_out("Gloo, which was not found: a CPU job on several hosts must start through mpirun")
endif()

find_package(MPI COMPONENTS C GLOBAL)
if(MPI_C_FOUND)
  # A target of our own, because a host project's find_package(MPI) resets the properties of MPI::MPI_C.
  add_library(paddle_dp_mpi_c INTERFACE)
  target_link_libraries(paddle_dp_mpi_c INTERFACE MPI::MPI_C)
  target_compile_definitions(paddle_dp_mpi_c INTERFACE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  paddle_dp_module(mpi mpi/*.cc)
  target_link_libraries(paddle_dp_mpi PRIVATE PaddleDP::base paddle_dp_mpi_c)
  add_dependencies(paddle_dp_collectives paddle_dp_mpi)
else()
  paddle_dp_left_out("MPI, which was not found")
endif()
