find_package(glog CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
# Debian's CMake package for oneDNN demands OpenCL's headers, which the CPU engine does not need.
find_library(DNNL_LIBRARY dnnl REQUIRED)
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)

paddle_dp_library(base base/*.cc)
paddle_dp_public_headers(base)
target_link_libraries(paddle_dp_base PRIVATE glog::glog nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

paddle_dp_library(runtime core/*.cc capture/*.cc kernels/*.cc cpu/*.cc)
paddle_dp_vectorised(cpu/*_simd.cc)
target_include_directories(paddle_dp_runtime SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
target_link_libraries(paddle_dp_runtime
  PUBLIC PaddleDP::base
  PRIVATE ${DNNL_LIBRARY} hwy::hwy Eigen3::Eigen OpenMP::OpenMP_CXX nlohmann_json::nlohmann_json
          OpenSSL::Crypto PkgConfig::xxhash)

paddle_dp_module(xpu xpu/*.cc)
target_link_libraries(paddle_dp_xpu PRIVATE PaddleDP::runtime ${CMAKE_DL_LIBS})

# For paddle-dp-check and the tests. It is many templates that run once, so it is not optimised.
add_library(paddle_dp_samples STATIC EXCLUDE_FROM_ALL)
paddle_dp_sources(paddle_dp_samples kernels/samples/*.cc)
target_compile_options(paddle_dp_samples PRIVATE -O0)
target_link_libraries(paddle_dp_samples PUBLIC PaddleDP::runtime)
