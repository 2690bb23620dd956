# The modules `cuda` and `nccl`, which are together the target paddle_dp_gpu. It exists only if the toolkit does.

if(PADDLE_DP_SANITIZE)
  return()
endif()

find_package(CUDAToolkit 12 GLOBAL QUIET)
if(CUDAToolkit_FOUND)
  set(toolkit_libraries ${CUDAToolkit_LIBRARY_DIR} ${CUDAToolkit_BIN_DIR}/../lib64) # The first may hold only a link.
  find_library(CUDNN_LIBRARY cudnn HINTS ${toolkit_libraries})
  find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS}) # New in version 9.
endif()
if(NOT CUDAToolkit_FOUND OR NOT CUDNN_LIBRARY OR NOT CUDNN_INCLUDE_DIR)
  paddle_dp_left_out("GPUs, which need the CUDA Toolkit 12 or later, and cuDNN 9")
  return()
endif()

# Machine code for every card from sm_75 to sm_90, and PTX, which the driver of a later card compiles at first use.
set(common_cards 75-real 80-real 90)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  if(PADDLE_DP_INSTALL AND NOT PADDLE_DP_TESTS) # What is installed or packaged may run on other hosts.
    set(default_cards ${common_cards})
  elseif(EXISTS /dev/nvidiactl)
    set(default_cards native)
  elseif(PADDLE_DP_TESTS) # No card will run this build, and each architecture takes as long to compile as the first.
    set(default_cards 75)
  else()
    set(default_cards ${common_cards})
  endif()
  set(CMAKE_CUDA_ARCHITECTURES "${default_cards}" CACHE STRING "The cards to compile for")
endif()
set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc")
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
enable_language(CUDA)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake knows this only from 3.25.2 on.

# A test links this against the real cuDNN, which can plan for a card that it is only told about.
add_library(paddle_dp_cudnn_plans STATIC)
paddle_dp_sources(paddle_dp_cudnn_plans cudnn/*.cc)
target_include_directories(paddle_dp_cudnn_plans SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(paddle_dp_cudnn_plans PUBLIC PaddleDP::runtime)

# What runs on the host is a target of its own, which the tests link against their doubles.
add_library(paddle_dp_cuda_host OBJECT)
paddle_dp_sources(paddle_dp_cuda_host *.cc)
target_link_libraries(paddle_dp_cuda_host PUBLIC PaddleDP::runtime paddle_dp_cudnn_plans)

# Writes the source file `name`, which includes the others. CMake has no unity builds for CUDA before 3.31.
function(paddle_dp_join_sources name)
  list(TRANSFORM ARGN REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE lines)
  list(JOIN lines "" text)
  file(CONFIGURE OUTPUT ${name} CONTENT "${text}")
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${name} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

file(GLOB small_kernels CONFIGURE_DEPENDS kernels/*.cu)
list(FILTER small_kernels EXCLUDE REGEX "/(map|group_rows).cu$")
paddle_dp_join_sources(small_kernels.cu ${small_kernels})
paddle_dp_module(cuda kernels/map.cu kernels/group_rows.cu)

if(PADDLE_DP_INSTALL AND NOT CMAKE_CUDA_ARCHITECTURES MATCHES "all|80.*90|90.*80")
  set(advice "For other hosts, configure with -DCMAKE_CUDA_ARCHITECTURES='${common_cards}'")
  install(CODE "message(WARNING \"GPU kernels are compiled for ${CMAKE_CUDA_ARCHITECTURES} only. ${advice}\")" COMPONENT cuda)
endif()

# scripts/bundle packs this build of the module, since it cannot know which card the other host has.
add_library(paddle_dp_cuda_portable MODULE EXCLUDE_FROM_ALL)
paddle_dp_sources(paddle_dp_cuda_portable kernels/map.cu kernels/group_rows.cu)
set_target_properties(paddle_dp_cuda_portable PROPERTIES CUDA_ARCHITECTURES "${common_cards}"
  PREFIX "" OUTPUT_NAME cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/portable)

foreach(module paddle_dp_cuda paddle_dp_cuda_portable)
  target_sources(${module} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/small_kernels.cu)
  target_compile_options(${module} PRIVATE --expt-relaxed-constexpr)
  target_link_libraries(${module} PRIVATE paddle_dp_cuda_host CUDA::cudart CUDA::cublasLt ${CUDNN_LIBRARY})
endforeach()
add_custom_target(paddle_dp_gpu)
add_dependencies(paddle_dp_gpu paddle_dp_cuda)

add_subdirectory(${PROJECT_SOURCE_DIR}/collectives/nccl ${PROJECT_BINARY_DIR}/collectives/nccl)
