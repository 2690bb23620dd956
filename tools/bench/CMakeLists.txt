if(NOT TARGET paddle_dp_mpi OR NOT TARGET paddle_dp_gloo OR NOT TARGET paddle_dp_serving)
  paddle_dp_left_out("paddle-dp-bench, which needs Open MPI, Gloo and libcsv")
  return()
endif()

paddle_dp_program(paddle-dp-bench *.cc)
target_link_libraries(paddle-dp-bench
  PRIVATE PaddleDP::serving paddle_dp_mpi_c gloo CLI11::CLI11 nlohmann_json::nlohmann_json)
# The peers' reductions and the loops that refill the buffers are compiled here.
target_compile_options(paddle-dp-bench PRIVATE $<$<CONFIG:Release>:-O3>)
paddle_dp_install_program(paddle-dp-bench)
