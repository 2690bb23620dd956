# Doubles of the vendors' libraries. They do the cards' arithmetic, so they are optimised.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
add_compile_options(-O3)

add_library(simulated_card OBJECT)
paddle_dp_sources(simulated_card simulated_card.cc)
target_link_libraries(simulated_card PUBLIC PaddleDP::base)

add_library(xpurt SHARED)
paddle_dp_sources(xpurt xpu/*.cc)
target_link_libraries(xpurt PRIVATE simulated_card)
set_target_properties(xpurt PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib/xpu)

if(NOT TARGET paddle_dp_nccl)
  return()
endif()

# The CUDA module on the simulated card: the very objects of its host code, and its kernels built by the host's
# compiler. Linked or preloaded, it takes that module's place, and answers the calls of the real module `nccl`.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/runtime/cuda/kernels/*.cu)
paddle_dp_join_sources(kernels_on_host.cc ${kernels})
add_library(gpu_doubles SHARED ${CMAKE_CURRENT_BINARY_DIR}/kernels_on_host.cc)
set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/kernels_on_host.cc PROPERTIES COMPILE_OPTIONS -O1)
paddle_dp_sources(gpu_doubles cuda/*.cc)
# A fortified longjmp refuses to change stacks.
set_source_files_properties(cuda/lanes.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -U_FORTIFY_SOURCE)
target_include_directories(gpu_doubles BEFORE PRIVATE cuda/include)
target_include_directories(gpu_doubles SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(gpu_doubles PRIVATE simulated_card paddle_dp_cuda_host)
target_link_options(gpu_doubles PRIVATE LINKER:--no-undefined)
add_dependencies(gpu_doubles paddle_dp_nccl)
