add_subdirectory(rendezvous)

paddle_dp_library(collectives core/*.cc algorithms/*.cc shm/*.cc)
paddle_dp_public_headers(collectives)
paddle_dp_vectorised(core/*_simd.cc)
target_compile_options(paddle_dp_collectives PRIVATE -fopenmp-simd)
target_link_libraries(paddle_dp_collectives
  PUBLIC PaddleDP::runtime Threads::Threads
  PRIVATE PaddleDP::rendezvous hwy::hwy PkgConfig::xxhash)
