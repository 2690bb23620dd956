# runtime/cuda adds this folder, if it finds the toolkit.
find_library(NCCL_LIBRARY nccl HINTS ${toolkit_libraries})
find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT NCCL_LIBRARY OR NOT NCCL_INCLUDE_DIR)
  paddle_dp_left_out("NCCL, which was not found: GPUs will exchange their tensors through the host")
  return()
endif()

paddle_dp_module(nccl backend.cc guarded_comm.cc)
target_include_directories(paddle_dp_nccl SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(paddle_dp_nccl PRIVATE PaddleDP::collectives CUDA::toolkit ${NCCL_LIBRARY})
target_sources(paddle_dp_collectives PRIVATE loader.cc)
add_dependencies(paddle_dp_gpu paddle_dp_nccl)
